"""DDXPlus, on model-written tables and patients in the layouts of its two releases."""

import json
import zipfile

import pytest
from test_readers import kept_and_set_aside
from test_tables import as_csv
from typer.testing import CliRunner

from diagtree.cli import app
from diagtree.data.config import Reading
from diagtree.data.readers import read_cases, read_drafts
from diagtree.utils.errors import InputError

HEADER = ["AGE", "DIFFERENTIAL_DIAGNOSIS", "SEX", "PATHOLOGY", "EVIDENCES", "INITIAL_EVIDENCE"]
CONDITIONS = [("Gout", "Goutte"), ("Sprain", "Entorse")]
CODES = {
    "en": ["E_1", "E_2", "E_3", "E_4", "V_0", "V_1", "V_2"],
    "fr": ["enfle", "lieu", "intens", "vin", "NA", "l'orteil", "côté"],
}
FACTS = {
    "en": ("Where? toe, side.", "How bad? 2 out of 3.", "Wine? Yes."),
    "fr": ("Où ? orteil, côté.", "Combien ? 2 sur 3.", "Du vin ? Oui."),
}


def release(folder, language="en"):
    """Writes the tables, and gives a patient's row."""
    swollen, where, bad, wine, none, toe, side = CODES[language]
    places = {none: ("NA", "NA"), toe: ("toe", "orteil"), side: ("side", "côté")}

    def evidence(english, french, values=(), meanings=None):
        meanings = {code: {"en": en, "fr": fr} for code, (en, fr) in (meanings or {}).items()}
        questions = {"question_en": english, "question_fr": french}
        return questions | {"possible-values": list(values), "value_meaning": meanings}

    evidences = {
        swollen: evidence("Swollen?", "Enflé ?"),
        where: evidence("Where?", "Où ?", places, places),
        bad: evidence("How bad?", "Combien ?", range(4)),
        wine: evidence("Wine?", "Du vin ?"),
    }
    conditions = {
        fr if language == "fr" else en: {"cond-name-eng": en, "cond-name-fr": fr}
        for en, fr in CONDITIONS
    }
    (folder / "release_evidences.json").write_text(json.dumps(evidences))
    (folder / "release_conditions.json").write_text(json.dumps(conditions))
    found = [swollen, *(f"{where}_@_{place}" for place in places), f"{bad}_@_2", wine]
    return [61, "[['Sprain', 1.0]]", "F", next(iter(conditions)), found, swollen]


def patients(folder, *rows):
    (folder / "patients.csv").write_text(as_csv(HEADER, *rows), encoding="utf-8")
    return folder / "patients.csv"


def test_the_codes_become_words_and_only_the_first_is_told(tmp_path):
    [case] = read_cases(patients(tmp_path, release(tmp_path)))
    assert (case.opening, case.facts) == ("Age: 61. Sex: female.\nSwollen? Yes.", FACTS["en"])
    assert (case.options, case.answer) == ({"A": "Gout", "B": "Sprain"}, "A")


@pytest.mark.parametrize("shipped", ["en", "fr"])
@pytest.mark.parametrize("wanted", [None, "en", "fr"])
def test_either_release_is_read_in_either_language(tmp_path, shipped, wanted):
    path = patients(tmp_path, release(tmp_path, shipped))
    [case] = read_cases(path, Reading(language=wanted))
    language = wanted or shipped
    assert (case.facts, case.truth) == (FACTS[language], CONDITIONS[0][language == "fr"])


@pytest.mark.parametrize("member", ["patients", "data/patients.csv"])
def test_a_zip_file_gives_the_same_cases(tmp_path, member):
    plain = patients(tmp_path, release(tmp_path))
    with zipfile.ZipFile(tmp_path / "patients.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(plain, member)
        archive.writestr("__MACOSX/._patients", "")
    run = CliRunner().invoke(app, ["cases", str(tmp_path / "patients.zip"), "--language", "fr"])
    assert json.loads(run.stdout) == read_cases(plain, Reading(language="fr"))[0].record()
    with zipfile.ZipFile(tmp_path / "patients.zip", "a") as archive:
        archive.write(plain, "more.csv")
    with pytest.raises(InputError, match=r"patients\.zip: .* must hold one .*more\.csv"):
        read_cases(tmp_path / "patients.zip")


def test_a_patient_is_given_before_the_end_of_the_file_is_read(tmp_path):
    path = patients(tmp_path, *[release(tmp_path)] * 200)
    path.write_text(path.read_text() + '"never closed')
    drafts = read_drafts(path)
    assert next(drafts).truth == "Gout"
    with pytest.raises(InputError, match="row 202"):
        list(drafts)


@pytest.mark.parametrize(
    ("place", "cell", "reason"),
    [(4, ["E_9"], "'E_9' is not in release_evid"), (3, "Flu", "'Flu' is not in"), (0, "", "age")],
)
def test_an_irregular_patient_is_set_aside(tmp_path, place, cell, reason):
    row = release(tmp_path)
    odd = [*row[:place], cell, *row[place + 1 :]]
    ids, [flawed] = kept_and_set_aside(patients(tmp_path, odd, row))
    assert (ids, flawed["id"]) == (["ddxplus-patients-1"], f"{tmp_path}/patients.csv, row 2")
    assert reason in flawed["reason"]


def test_a_missing_or_wrong_table_is_named(tmp_path):
    path = patients(tmp_path, release(tmp_path))
    (tmp_path / "release_evidences.json").write_text('{"E_1": {}}')
    with pytest.raises(InputError, match=r"release_evidences\.json: .*question_en: missing"):
        read_cases(path)
    (tmp_path / "release_evidences.json").unlink()
    with pytest.raises(InputError, match=r"release_evidences\.json: no such file"):
        read_cases(path)
