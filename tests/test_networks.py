"""The network language: defs, branches, structural arguments, sequences and variables."""

import pytest

from support.models import model_of


def graph(folder, body, ports="in Q^{4} x, out Q^{3} y"):
    text = f"component Net<Z n = 3> {{ ports {ports}; implementation CNN {{ {body} }} }}"
    return model_of(folder, text).networks["Net"].graph


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("fc(u=5, ->=2)", "fc(u=5) -> fc(u=5)"),
        ("fc(u=5, -> = 0)", "Identity()"),
        ("fc(u=5, |=2) -> Add()", "(fc(u=5) | fc(u=5)) -> Add()"),
        ("fc(u=5, |=2, ->=2) -> Add()", "(fc(u=5) -> fc(u=5) | fc(u=5) -> fc(u=5)) -> Add()"),
        ("fc(u=5, ? = n!=3 || false)", "Identity()"),
        ("(fc(u=4) | fc(u=9, ?=false)) -> Add()", "(fc(u=4) | [0]) -> Add()"),
        ("fc(u=[8->4])", "fc(u=8) -> fc(u=4)"),
        (
            "fc(u=[8|4->2|]) -> Concatenate()",
            "(fc(u=8) | fc(u=4) -> fc(u=2) | [0]) -> Concatenate()",
        ),
        ("fc(u=[1|..|n]) -> Concatenate()", "(fc(u=1) | fc(u=2) | fc(u=3)) -> Concatenate()"),
        ("fc(u=[2->..->3])", "fc(u=2) -> fc(u=3)"),
        (
            "fc(u=[2|3], act=[true->false]) -> Concatenate()",
            "(fc(u=2) -> fc(u=2, act=false) | fc(u=3) -> fc(u=3, act=false)) -> Concatenate()",
        ),
        ("fc(u=2^n / 4 + 7 % 4 * -(-1))", "FullyConnected(units=5) -> Relu()"),
    ],
)
def test_a_short_form_stands_for_its_long_form(tmp_path, short, long):
    definition = "def fc(act=true, u) { FullyConnected(units=u) -> Relu(?=act) }"
    first, second = (
        graph(tmp_path, f"{definition} x -> {middle} -> FullyConnected(units=n) -> y")
        for middle in (short, long)
    )
    assert first == second


def test_a_def_gets_new_weights_and_a_variable_shares_them(tmp_path):
    ports = "in Q^{4} x[2], out Q^{3} y"
    calls = "def f() { FullyConnected(units=3) } x -> ([0] -> f() | [1] -> f()) -> Add() -> y;"
    shared = "layer FullyConnected(units=3) f; (x[0] -> f | x[1] -> f) -> Add() -> y;"
    assert graph(tmp_path, calls, ports).parameter_count == 30
    assert graph(tmp_path, shared, ports).parameter_count == 15


def test_later_streams_read_outputs_and_variables(tmp_path):
    body = "layer Tanh() t; x -> t -> y[0]; (t.output | y[0]) -> Add() -> y[1];"
    found = graph(tmp_path, body, "in Q^{4} x, out Q^{4} y[2]")
    assert found.outputs == {"y_0": "t1", "y_1": "add1"}
    assert found.nodes[-1].inputs == ("t1", "t1")
