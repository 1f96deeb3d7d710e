"""What follows an answer may explain it, but may not take it back or offer another."""

import pytest

from diagtree.env.commitment import committed
from diagtree.env.options import named_option

CHEST = {"A": "Angina", "B": "Pericarditis", "C": "Reflux", "D": "Pneumothorax"}
GERMS = {"A": "Escherichia coli", "B": "Clostridioides difficile", "C": "Listeria", "E": "Proteus"}


@pytest.mark.parametrize(
    "answer",
    [
        "Asthma | croup",
        "Asthma > croup > bronchiolitis",
        "Asthma \u2022 croup",
        "1) Asthma 2) Croup",
        "Asthma - croup - pertussis",
        "Asthma (DDx: croup)",
        "Asthma (croup, bronchiolitis)",
        "Asthma (possibly bronchiolitis)",
        "Asthma (ruled out)",
        "Asthma - unlikely",
        "Asthma, although croup cannot be excluded",
        "Asthma, with croup a close second",
        "Asthma. Croup is no less probable.",
        "Asthma. Croup remains possible.",
        "Asthma. Croup fits just as well.",
        "Asthma. It might well be croup.",
        "Asthma. Consider bronchiolitis too.",
        "Asthma. Perhaps croup.",
        "Asthma. Also croup.",
        "Asthma. If not, croup.",
        "Asthma. No, that is wrong.",
        "Asthma\nSecond choice: croup",
        "asthma\ncroup",
        "Asthma\nChronic obstructive pulmonary disease",
        "Everything but asthma",
        "Something other than asthma",
        "Negative for asthma",
        "Absence of asthma",
    ],
)
def test_a_list_a_rival_or_a_denial_commits_to_no_diagnosis(answer):
    assert committed(answer) is None


@pytest.mark.parametrize(
    "rest",
    [
        ". Typical history.",
        ". Textbook case.",
        ". Spirometry confirmed.",
        "\nGive salbutamol.",
        ". Perhaps add a steroid.",
        ". Consider an inhaler.",
        ". Croup is less likely.",
        ". Bronchiolitis is possible, but not at this age.",
        ". The clear film rules out pneumonia.",
        ". Asthma is more likely at this age.",
        " - first attack",
        " (moderate, persistent)",
        "\nTreatment: salbutamol",
    ],
)
def test_a_remark_leaves_a_diagnosis_standing(rest):
    assert committed(f"Asthma{rest}").head == "Asthma"


@pytest.mark.parametrize(
    "answer",
    [
        "B is excluded",
        "B is the least likely",
        "B is a distractor",
        "B (ruled out)",
        "B, maybe",
        "B. Pericarditis?",
        "B. Pericarditis or myocarditis",
        "B. Pericarditis is wrong.",
        "B. Perhaps myocarditis.",
        "B. Wait, that is wrong.",
        "B\nRevised: D",
        "B\nRunner-up: reflux",
        "B\nAlso possible:\nD\nThat is all.",
        "B. It is a dead heat with D.",
        "B. D fits equally well.",
        "B. A is also correct.",
        "B. If not, D.",
        "B. On reflection, D.",
        "B. I cannot rule out reflux.",
        "B. Reflux is not excluded.",
        "B. Not A, but D is plausible.",
        "B. D rather than B.",
        "B (D)",
        "B; D",
        "B\nA (25%)",
        "B. Switch that to D.",
        "B. Reflux with spasm",
        "Pericarditis. Then again, reflux.",
    ],
)
def test_an_option_that_is_taken_back_or_has_a_rival_is_not_chosen(answer):
    assert named_option(answer, CHEST) is None


@pytest.mark.parametrize(
    "answer",
    [
        "B is the best answer.",
        "B. Angina would also hurt here, but not on lying down.",
        "B, the rub excludes reflux.",
        "B (this is not angina, which comes on effort)",
        "B. Maybe give ibuprofen.",
        "B. Actually, this is a plain case.",
        "B. The pain does not come on effort.",
        "B. Unlike angina or reflux, it eases on leaning forward.",
        "B. A, C and D are less likely.",
        "B. The pain is sharper than in angina.",
        "B. The fever is 39 C, and vitamin D is low.",
        "B) Pericarditis\nA) Angina is wrong, as rest does not help.\nC) Reflux burns.",
        "B\nThe others:\nA. Angina\nIt comes on effort.\nC. Reflux: follows meals",
        "B\nWould you like to hear more?",
    ],
)
def test_an_explanation_may_dismiss_or_describe_other_options(answer):
    assert named_option(answer, CHEST) == "B"


@pytest.mark.parametrize(
    ("answer", "key"),
    [
        ("E. Coli", "A"),
        ("e coli", "A"),
        ("E.coli", "A"),
        ("C. Difficile", "B"),
        ("C diff", "B"),
        ("B. C. diff", "B"),
        ("C. Listeria", "C"),
        ("C. Classic.", "C"),
        ("E. Faecalis", None),
    ],
)
def test_the_initial_of_a_genus_is_not_an_options_letter(answer, key):
    assert named_option(answer, GERMS) == key
