"""An option means the same as a flag, as a key of the settings and as a keyword."""

import json
from pathlib import Path

import jsonschema
import pytest
from support.simple import Obedient, cases, findings

import liftcheck

FORECAST_SCHEMA = Path(__file__).parents[2] / "schemas/forecast.schema.json"


def test_flags_settings_and_keywords_take_the_same_values(project, run):
    project.skill(cases(2))
    # With this margin, anything is the same.
    typed = {"margin": "100%", "timeout": "2m", "runs": "2.0", "seed": "-3", "max_trials": "1e3"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in typed.items()]

    by_flag = project.liftcheck("run", "--cmd", "cat", "--json", *flags).json
    by_keyword = run(cmd="cat", **typed)
    project.write(
        "liftcheck.toml", "".join(f'{name} = "{value}"\n' for name, value in typed.items())
    )
    by_settings = run(cmd="cat")

    assert findings(by_flag) == findings(by_keyword) == findings(by_settings)
    assert (by_flag["verdict"], by_flag["arms"]["candidate"]["scored"]) == ("same", 4)


@pytest.mark.parametrize("typed", ["50ms", "0.05", "0.05 s", "0.0008m"])
def test_a_time_limit_can_have_a_unit(project, run, typed):
    project.skill(cases(1))

    result = run(cmd="sleep 5", timeout=typed, runs=1, against="none")

    assert result["arms"]["candidate"]["timeouts"] == 1


@pytest.mark.parametrize(("name", "value"), [("margin", "5 points"), ("quick", "maybe")])
def test_a_bad_value_gets_the_same_advice_wherever_it_stands(project, run, name, value):
    project.skill(cases(1))
    with pytest.raises(liftcheck.UsageError) as by_keyword:
        run(agent=Obedient(), **{name: value})
    project.write("liftcheck.toml", f'runs = 1\n{name} = "{value}"')

    (problem,) = liftcheck.check().problems

    assert (problem.file, problem.line) == ("liftcheck.toml", 2)
    assert problem.hint == by_keyword.value.hint


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "--cmd", "cat", "--runs", "1", "--runs=3"],
        ["report", "--format", "md", "--format", "json"],
    ],
)
def test_a_flag_that_takes_one_value_is_refused_the_second_time(project, arguments):
    project.skill(cases(1))

    done = project.liftcheck(*arguments)

    assert (done.code, done.out) == (2, "")
    assert "takes one value, so give it once" in done.text


@pytest.mark.parametrize("models", ["one", "one,two"])
def test_a_dry_run_fits_its_schema(project, run, models):
    project.skill(cases(2))
    schema = jsonschema.Draft202012Validator(json.loads(FORECAST_SCHEMA.read_bytes()))

    forecast = run(agent=Obedient(), model=models, dry_run=True)

    schema.validate(forecast)
    with pytest.raises(jsonschema.ValidationError):
        schema.validate(run(agent=Obedient(), model=models, runs=1))


@pytest.mark.parametrize(
    "name", ["agent", "base_url", "judge", "judge_base_url", "cluster", "changed"]
)
def test_an_empty_value_unsets_what_it_unset_in_the_first_release(project, run, name):
    project.skill(cases(2))

    assert run(cmd="cat", runs=1, dry_run=True, **{name: ""})["calls"]["agent"]["least"] == 4
