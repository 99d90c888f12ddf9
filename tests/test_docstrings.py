"""The docstrings that the API reference is made of: they are complete, and their examples run."""

import importlib
import inspect
import re
import textwrap

import jax
import pytest

import core
import methods
from tests.harness import SGD, TINY_MLP, Stepper, batches

WITH_EXAMPLES = ("core", "methods", "methods.standalone", "streams")


def exported(*packages):
    """The functions and classes in the packages' `__all__`, by dotted name, without aliases."""
    modules = map(importlib.import_module, packages)
    found = {f"{it.__name__}.{name}": getattr(it, name) for it in modules for name in it.__all__}
    return {
        name: it
        for name, it in found.items()
        if inspect.isfunction(it) or (inspect.isclass(it) and name.endswith(f".{it.__name__}"))
    }


def members(public):
    """The public methods of these classes that have a docstring of their own."""
    return {
        f"{name}.{own}": function
        for name, cls in public.items()
        if inspect.isclass(cls)
        for own in vars(cls)
        if own == "__call__" or not own.startswith("_")
        if inspect.isroutine(function := getattr(cls, own, None)) and function.__doc__
    }


def entries(documented, section):
    """The names that a section of a Google-style docstring lists."""
    found = re.search(rf"^{section}:\n((?:    .*\n?)+)", inspect.getdoc(documented) or "", re.M)
    return re.findall(r"^    \*{0,2}(\S[^:]*):", found[1], re.M) if found else []


def parameters(function):
    return [name for name in inspect.signature(function).parameters if name != "self"]


def examples(documented):
    fenced = re.findall(r"```python\n(.*?)```", documented.__doc__ or "", re.S)
    return list(map(textwrap.dedent, fenced))


PUBLIC = exported(*WITH_EXAMPLES, "studies", "launch")
TRAINING = exported(*WITH_EXAMPLES)
FUNCTIONS = {name: it for name, it in PUBLIC.items() if inspect.isfunction(it)} | {
    name: it for name, it in members(TRAINING).items() if not name.startswith("methods.")
}
EXAMPLES = {name: it for name, it in (TRAINING | members(TRAINING)).items() if examples(it)}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_its_own_docstring(name):
    documented = PUBLIC[name]
    assert documented.__doc__
    # A dataclass or a named tuple without a docstring gets its signature for one.
    assert not documented.__doc__.startswith(f"{documented.__name__}(")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_args_name_exactly_the_parameters(name):
    assert entries(FUNCTIONS[name], "Args") == parameters(FUNCTIONS[name])


def test_each_built_in_method_describes_its_hyperparameters():
    for name, method in exported("methods").items():
        if method is not methods.upgd_w:
            assert set(method.space()) <= set(entries(method, "Attributes")), name


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs_by_itself(name):
    for example in examples(EXAMPLES[name]):
        scope = {"__name__": "__main__"}
        exec(compile(example, name, "exec"), scope)
        for defined in scope.values():
            if inspect.isclass(defined) and issubclass(defined, core.Method):
                trace_a_step(defined)


def trace_a_step(method):
    """Defining a method runs none of its hooks, so this traces them."""
    values = {
        name: it.values[0] if isinstance(it.values, tuple) else it.values.low
        for name, it in method.space().items()
    }
    stepper = Stepper(method, SGD | values, shapes_only=True)
    step = stepper.context(*batches(TINY_MLP, 1)[0])
    jax.eval_shape(lambda learner: stepper.rule.step(learner, step), stepper.learner)
