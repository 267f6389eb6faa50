"""The same job in each peer, and with no harness: python peers.py NAME TRIALS JOBS [URL].

Every trial sends a prompt to `cat`, or to the server at URL, and looks for a word in the reply.
Imports stand inside the functions, so that each contender pays only for its own.
"""

import asyncio
import sys
import tempfile

MODEL = "gpt-4o"


def prompts(trials):
    return [f"Say good {number}" for number in range(trials)]


async def cat(prompt):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec("cat", stdin=pipe, stdout=pipe, stderr=pipe)
    reply, _ = await process.communicate(prompt.encode())
    return reply.decode()


def bare(trials, jobs, url):
    async def everything():
        room = asyncio.Semaphore(jobs)

        async def one(prompt):
            async with room:
                return "good" in await cat(prompt)

        return sum(await asyncio.gather(*map(one, prompts(trials))))

    return asyncio.run(everything())


def pydantic_evals(trials, jobs, url):
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import Contains

    task = cat
    if url:
        from openai import AsyncOpenAI

        client = AsyncOpenAI(base_url=url, max_retries=0)

        # The SDK alone, which costs less than a pydantic-ai agent around it.
        async def task(prompt):
            messages = [{"role": "user", "content": prompt}]
            reply = await client.chat.completions.create(model=MODEL, messages=messages)
            return reply.choices[0].message.content

    cases = [Case(name=prompt, inputs=prompt) for prompt in prompts(trials)]
    dataset = Dataset(name="speed", cases=cases, evaluators=[Contains("good")])
    report = dataset.evaluate_sync(task, max_concurrency=jobs, progress=False)
    return sum(all(each.value for each in case.assertions.values()) for case in report.cases)


def inspect(trials, jobs, url):
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput
    from inspect_ai.scorer import includes
    from inspect_ai.solver import generate, solver

    @solver
    def command():
        async def solve(state, generate):
            state.output = ModelOutput.from_content("cat", await cat(state.input_text))
            return state

        return solve

    samples = [Sample(input=prompt, target="good") for prompt in prompts(trials)]
    task = inspect_ai.Task(samples, solver=generate() if url else command(), scorer=includes())
    with tempfile.TemporaryDirectory() as logs:
        (log,) = inspect_ai.eval(
            task,
            model=f"openai-api/openai/{MODEL}" if url else "none/none",
            model_base_url=url,
            max_samples=jobs,
            max_connections=jobs,
            display="none",
            log_dir=logs,
        )
    return round(log.results.scores[0].metrics["accuracy"].value * log.results.completed_samples)


if __name__ == "__main__":
    name, trials, jobs, *url = sys.argv[1:]
    contender = {"bare": bare, "pydantic-evals": pydantic_evals, "inspect": inspect}[name]
    passed = contender(int(trials), int(jobs), url[0] if url else None)
    if passed != int(trials):
        sys.exit(f"{name} passed {passed} of {trials} trials")
