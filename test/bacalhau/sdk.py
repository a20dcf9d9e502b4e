"""Calls Bacalhau's SDK, and prints its answer as JSON. `submit` reads a module's data URL from stdin."""

import json
import os
import sys

from bacalhau_apiclient.models import (
    ApiPutJobRequest,
    Job,
    LabelSelectorRequirement,
    ResourcesConfig,
    ResultPath,
    SpecConfig,
    Task,
)
from bacalhau_sdk.jobs import Jobs

# Left to itself, the SDK calls a public network.
assert os.environ["BACALHAU_API_HOST"] == "127.0.0.1"

jobs = Jobs()
if "API_TOKEN" in os.environ:
    client = jobs.orchestrator_service.api_client
    client.set_default_header("Authorization", f"Bearer {os.environ['API_TOKEN']}")


def submit(name: str, *commands: str) -> str:
    module = {"Source": {"Type": "inline", "Params": {"URL": sys.stdin.readline().strip()}}}
    task = Task(
        name="My main task",
        engine=SpecConfig(type="wasm", params={"EntryModule": module, "Parameters": commands}),
        publisher=SpecConfig(),
        resources=ResourcesConfig(cpu="100m", memory="64Mb"),
        result_paths=[ResultPath(name="out", path="/out")],
    )
    here = LabelSelectorRequirement(key="name", operator="=", values=["pi"])
    job = Job(name=name, type="batch", count=1, constraints=[here], tasks=[task])
    return jobs.put(ApiPutJobRequest(job=job)).job_id


def inspect(job_id: str) -> dict:
    return {
        "get": jobs.get(job_id, include="executions,history").to_dict(),
        "executions": jobs.executions(job_id).to_dict(),
        "history": jobs.history(job_id).to_dict(),
        "results": jobs.results(job_id).to_dict(),
    }


def names() -> list:
    page = jobs.list(limit=1, reverse=True)
    found = [job.name for job in page.items]
    while page.next_token:
        page = jobs.list(limit=1, reverse=True, next_token=page.next_token)
        found += [job.name for job in page.items]
    return found


def stop(job_id: str) -> dict:
    jobs.stop(job_id, reason="enough")
    return jobs.get(job_id).job.state.to_dict()


ACTIONS = {"submit": submit, "inspect": inspect, "names": names, "stop": stop}
print(json.dumps(ACTIONS[sys.argv[1]](*sys.argv[2:])))
