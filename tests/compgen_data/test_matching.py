import pytest
from hypothesis import given
from hypothesis import strategies as st

from innerworks.compgen.analysis.matching import same_meaning

OURS = "* cake 3 ; eat . agent 1 Emma AND eat . theme 1 3"
COGS = "* cake ( x _ 3 ) ; eat . agent ( x _ 1 , Emma ) AND eat . theme ( x _ 1 , x _ 3 )"
PRIMITIVE = "LAMBDA a . LAMBDA e . roll . agent ( e , a ) AND roll . theme ( e , a )"


@pytest.mark.parametrize(
    ("expected", "predicted", "same"),
    [
        (OURS, "* cake 3 ; eat . theme 1 3 AND eat . agent 1 Emma", True),
        (OURS, "cake 3 AND eat . agent 1 Emma AND eat . theme 1 3", False),
        (OURS, "* cake 3 ; eat . agent 1 3 AND eat . theme 1 Emma", False),
        (OURS, "* cake 3 ; eat . agent 1 Emma AND eat . theme 3 1", False),
        (OURS, OURS.replace("3", "4"), False),
        (OURS, OURS + " AND", False),
        (OURS, OURS + " AND eat . theme 1 3", False),
        (OURS, "", False),
        (COGS, "* cake ( x _ 3 ) ; eat . theme ( x _ 1 , x _ 3 ) AND eat . agent ( x _ 1 , Emma )", True),
        (COGS, COGS.removesuffix(" )"), False),
        (PRIMITIVE, "LAMBDA a . LAMBDA e . roll . theme ( e , a ) AND roll . agent ( e , a )", True),
        (PRIMITIVE, PRIMITIVE.replace("a . LAMBDA e", "e . LAMBDA a"), False),
        (PRIMITIVE, "LAMBDA", False),
    ],
)
def test_worked_examples(expected, predicted, same):
    assert same_meaning(predicted.split(), expected.split()) is same


@given(st.data())
def test_any_order_matches_and_no_lost_token_does(generated, data):
    form = generated["pp_iobj.gen"][data.draw(st.integers(0, 999))].targets["sp"]
    *definite, body = " ".join(form).split(" ; ")
    conjuncts = " AND ".join(data.draw(st.permutations(body.split(" AND "))))
    shuffled = " ; ".join([*data.draw(st.permutations(definite)), conjuncts]).split()
    assert same_meaning(shuffled, form)
    del shuffled[data.draw(st.integers(0, len(form) - 1))]
    assert not same_meaning(shuffled, form)
