"""The clinic and the tiny model come in as a user's own parts would."""

from itertools import count

import pytest

from diagtree.data.case import Case
from diagtree.data.recipes import CaseGenerator, read_recipe
from diagtree.toy.config import TinyModel
from diagtree.utils.errors import InputError
from helpers import ROOT, make_config


class Wider(TinyModel):
    times: int

    def architecture(self, context_tokens):
        return TinyModel.architecture(self.changed(heads=self.times * self.heads), context_tokens)


class Ward(CaseGenerator):
    illness: str

    def generate(self, split, seed):
        return (Case(id=f"{split}{n}", opening=f"Bed {n}.", answer=self.illness) for n in count())


def test_a_model_or_a_generator_of_ones_own_is_named_as_the_toys_are(tmp_path):
    config = make_config(f"model.kind={__name__}.Wider", "model.times=3")
    assert config.model.architecture(64).hidden_size == 192
    assert config.model_dump()["model"]["times"] == 3
    (recipe := tmp_path / "ward.yaml").write_text(f"kind: {__name__}.Ward\nillness: Flu")
    assert next(read_recipe(recipe).generate("test", 0)).answer == "Flu"


def test_a_short_name_stands_for_the_whole_one(tmp_path, clinic):
    whole = make_config("model.kind=diagtree.toy.config.TinyModel").model
    assert whole.changed(kind="tiny") == make_config().model
    text = (ROOT / "conf/sets/clinic.yaml").read_text()
    (recipe := tmp_path / "a.yaml").write_text(
        text.replace("kind: ", "kind: diagtree.toy.clinic.", 1).replace(
            "clinic.clinic", "clinic.Clinic"
        )
    )
    assert read_recipe(recipe).changed(kind="clinic").model_dump() == clinic.model_dump()


@pytest.mark.parametrize("kind", ["huge", "absent.Model", "pathlib.Path", "clinic"])
def test_a_kind_that_names_no_model_is_refused(kind):
    with pytest.raises(InputError, match=r"model: kind: .* names no installed NewModel"):
        make_config(f"model.kind={kind}")
