import numpy as np
import pytest

from innerworks.compgen.data.concepts import concepts_of, label_matrix, label_names
from innerworks.core.errors import InputError

#           0    1    2   3    4  5   6    7 8   9  10  11    12
SENTENCE = "Liam gave the girl in the room a hat on the table ."


def test_constituency(readings, marked):
    (example,) = readings(SENTENCE)
    assert marked(example, "constituency.all") == {
        "NP0.first": [0, 2, 7],
        "NP0.last": [0, 6, 11],
        "NP1.first": [2, 5, 7, 10],
        "NP1.last": [3, 6, 8, 11],
        "PP1.first": [4, 9],
        "PP1.last": [6, 11],
        "VP.first": [1],
        "VP.last": [11],
    }
    assert marked(example, "constituency.iobj-mod") == {
        "NP0.first": [2],
        "NP0.last": [6],
        "NP1.first": [2, 5],
        "NP1.last": [3, 6],
        "PP1.first": [4],
        "PP1.last": [6],
    }
    assert marked(example, "constituency.dobj-mod")["PP1.first"] == [9]
    assert marked(example, "constituency.subj-mod") == {}


def test_dependency(readings, marked):
    (example,) = readings(SENTENCE)
    assert marked(example, "dependency.all") == {
        "nsubj.head": [1],
        "nsubj.dependent": [0],
        "obj.head": [1],
        "obj.dependent": [8],
        "iobj.head": [1],
        "iobj.dependent": [3],
        "nmod.head": [3, 8],
        "nmod.dependent": [6, 11],
    }
    assert marked(example, "dependency.iobj-mod") == {"nmod.head": [3], "nmod.dependent": [6]}


def test_a_passive_with_nested_phrases_and_a_to_recipient(readings, marked):
    (example,) = readings("A pen in a box on a desk was sent to Emma by Liam .")
    assert marked(example, "dependency.all") == {
        "nsubj:pass.head": [9],
        "nsubj:pass.dependent": [1],
        "obl:to.head": [9],
        "obl:to.dependent": [11],
        "nmod.head": [1, 4],
        "nmod.dependent": [4, 7],
    }
    phrases = marked(example, "constituency.all")
    assert (phrases["PP1.first"], phrases["PP2.first"], phrases["PP2.last"]) == ([2], [5], [7])
    assert (phrases["NP2.first"], phrases["VP.first"], phrases["VP.last"]) == ([3, 6], [8, 9], [13])


def test_that_fills_the_gap_of_a_relative_clause(readings, marked):
    (example,) = readings("Mia found the ball that Liam kicked .")
    relations = marked(example, "dependency.all")
    assert (relations["obj.dependent"], relations["nsubj.dependent"]) == ([3, 4], [0, 5])
    assert marked(example, "constituency.mod") == {}


@pytest.mark.parametrize("kind", ["constituency", "dependency"])
def test_the_positions_partition_modification_which_is_part_of_all(generated, kind):
    shared = [label_names(f"{kind}.all").index(name) for name in label_names(f"{kind}.mod")]
    for example in generated["scrub"]:
        modification = label_matrix(example, f"{kind}.mod")
        by_position = sum(label_matrix(example, f"{kind}.{p}-mod") for p in ("subj", "dobj", "iobj"))
        assert np.array_equal(by_position, modification)
        assert (label_matrix(example, f"{kind}.all")[:, shared] >= modification).all()
        assert modification.any() == (example.pp_depth > 0)


@pytest.mark.parametrize("pattern", ["pp_iobj", "pp_subj"])
def test_all_but_the_deepest_labels_of_the_eight_concepts_occur_in_the_scrubbing_split(generated, pattern):
    assert len(set(concepts_of(pattern))) == 8
    for concept in concepts_of(pattern):
        matrix = np.concatenate([label_matrix(example, concept) for example in generated["scrub"]])
        assert matrix.dtype == np.float32
        absent = {
            name for name, used in zip(label_names(concept), matrix.any(axis=0), strict=True) if not used
        }
        assert absent <= {"NP3.first", "NP3.last", "PP3.first", "PP3.last"}, concept


def test_bad_requests_are_named(generated):
    with pytest.raises(InputError, match="constituency.verbs"):
        label_names("constituency.verbs")
    with pytest.raises(InputError, match="cp_recursion"):
        concepts_of("cp_recursion")
    with pytest.raises(InputError, match="no labels"):
        label_matrix(generated["train"][0], "dependency.all")
