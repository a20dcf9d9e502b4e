import { type Command, Option } from "commander";
import { JOB_STATES } from "../../core/model/job.ts";
import { JOB_TYPES } from "../../core/model/job-spec.ts";
import {
  command,
  ipfsOptions,
  jobOptions,
  listOptions,
  outputOption,
  repeatable,
  s3Option,
  versionOption,
  withoutOutput,
} from "../settings/options.ts";
import { addVersions } from "./rollout.ts";
import { addTrigger } from "./trigger.ts";

const bidCommands = () => import("../commands/bids.ts");
const jobCommands = () => import("../commands/job.ts");
const orderCommands = () => import("../commands/job-order.ts");
const planCommands = () => import("../commands/job-plan.ts");
const runCommands = () => import("../commands/run.ts");
const undownloadedCommands = () => import("../commands/undownloaded.ts");
const validateCommands = () => import("../commands/job-validate.ts");

export function addJob(job: Command): void {
  addBasics(job);
  addBids(job);
  addVersions(job);
  addQueueOrder(job);
  addTrigger(job);
}

function addBasics(job: Command): void {
  command(job, "run <file>", "Submit a JSON or YAML job (- for stdin) and show its output", [
    new Option("-d, --detach", "print the job's ID, and don't wait"),
    ...jobFileOptions(),
  ]).action(async (file, flags) => (await runCommands()).runJobFile(file, flags));

  command(job, "validate <files...>", "Check job files, and name the line of each mistake", [
    new Option(
      "--online",
      "also have the orchestrator check secrets, sources, publishers and webhooks",
    ),
    ...jobFileOptions(),
  ]).action(async (files, flags) => (await validateCommands()).validateJobs(files, flags));

  command(job, "schema", "Print the JSON Schema with which editors complete job files", [
    outputOption(),
  ]).action(async (flags) => (await validateCommands()).showSchema(flags));

  command(
    job,
    "plan <file>",
    "Show which nodes would run a job, and why each other node would not",
    [...jobFileOptions()],
  ).action(async (file, flags) => (await planCommands()).planJob(file, flags));

  command(job, "compare <file>", "Show what a job file would change in the job of its name", [
    ...jobFileOptions(),
  ]).action(async (file, flags) => (await planCommands()).compareJob(file, flags));

  command(job, "list", "List jobs, the newest first", [
    new Option("--job-set <name>", "only those of this job set"),
    new Option("--queue <name>", "only those of this queue"),
    new Option("--search <text>", "a part of the name, or the start of the ID"),
    repeatable(new Option("--state <state>", `only those that are ${JOB_STATES.join(", ")}`)),
    repeatable(new Option("--type <type>", `only ${JOB_TYPES.join(", ")}`)),
    ...listOptions(20),
    ...jobOptions(),
  ]).action(async (flags) => (await jobCommands()).listJobs(flags));

  command(job, "describe <job>", "Show a job's state, executions and history", [
    versionOption(),
    ...jobOptions(),
  ]).action(async (id, flags) => (await jobCommands()).describeJob(id, flags));

  for (const [name, description, list] of [
    ["executions", "List a job's executions", "listExecutions"],
    ["history", "List what has happened to a job", "listHistory"],
  ] as const)
    command(job, `${name} <job>`, description, [
      versionOption(),
      new Option("--all-versions", "of every version"),
      ...jobOptions(),
    ]).action(async (id, flags) => (await jobCommands())[list](id, flags));

  command(job, "results <job>", "List where a job's results are", [
    ...resultOptions(),
    ...jobOptions(),
  ]).action(async (id, flags) => (await jobCommands()).listResults(id, flags));

  command(job, "nodes <job>", "Show a job's state on each node", [
    versionOption(),
    ...jobOptions(),
  ]).action(async (id, flags) => (await jobCommands()).showNodes(id, flags));

  command(job, "rerun <job>", "Run a job again, as its next version", [
    new Option("--failed", "only on the nodes where an ops job did not complete"),
    versionOption(),
    new Option("-d, --detach", "print the job's ID, and don't wait"),
    ...jobOptions(),
  ]).action(async (id, flags) => (await runCommands()).rerunJob(id, flags));

  command(job, "logs <job>", "Print a job's output", [
    versionOption(),
    new Option("-f, --follow", "keep printing until the job ends"),
    new Option("--execution <id>", "of this execution only"),
    new Option("--tail", "skip what is already there"),
    ...withoutOutput(jobOptions()),
  ]).action(async (id, flags) => (await jobCommands()).showLogs(id, flags));

  command(job, "get <job>", "Download a job's results", [
    ...resultOptions(),
    new Option("--output-dir <directory>", "empty or new, except for a cron job (default: job-ID)"),
    s3Option(),
    ...ipfsOptions(),
    ...jobOptions(),
  ]).action(async (id, flags) => (await import("../commands/job-get.ts")).getResults(id, flags));

  command(job, "undownloaded", "List the jobs with results that are kept until downloaded", [
    ...jobOptions(),
  ]).action(async (flags) => (await undownloadedCommands()).listUndownloaded(flags));

  command(job, "discard-results <job>", "Remove a job's undownloaded results for good", [
    ...jobOptions(),
  ]).action(async (id, flags) => (await undownloadedCommands()).discardUndownloaded(id, flags));

  command(job, "stop <job>", "Stop a job", [
    new Option("--reason <text>", "shown in the job's history"),
    ...jobOptions(),
  ]).action(async (id, flags) => (await jobCommands()).stopJob(id, flags));
}

function jobFileOptions(): Option[] {
  return [
    repeatable(new Option("-V, --template-vars <name=value>", "fill {{.name}} in the file")),
    repeatable(
      new Option(
        "-E, --template-envs <regex>",
        "fill variables from the environment variables whose names match",
      ),
    ),
    new Option("--no-template", "leave {{.name}} in the file as it is"),
    ...jobOptions(),
  ];
}

function resultOptions(): Option[] {
  return [
    versionOption(),
    new Option("--all-versions", "of every version, as is the default for a cron job").conflicts(
      "jobVersion",
    ),
    new Option(
      "--since <time>",
      "only runs from then on, such as 2030-01-31T15:00Z, or 24h for that long ago",
    ),
    new Option("--until <time>", "only runs before then"),
    repeatable(new Option("--node <name>", "only this node's")),
  ];
}

function addBids(job: Command): void {
  command(job, "held", "List the bids that wait for approval", jobOptions()).action(async (flags) =>
    (await bidCommands()).listHeldBids(flags),
  );

  for (const [action, verb] of [
    ["approve", "Approve"],
    ["reject", "Reject"],
  ] as const) {
    command(job, `${action} <job>`, `${verb} a job's held bids`, [
      new Option("--node <name>", "only this node's"),
      new Option("--execution <id>", "only this one"),
      new Option("--reason <text>", "shown in the job's history"),
      ...jobOptions(),
    ]).action(async (id, flags) => (await bidCommands()).decideBids(action, id, flags));
  }
}

function addQueueOrder(job: Command): void {
  command(job, "move <job>", "Change a job's position in its queue", [
    new Option("--ahead-of <job>", "just before this waiting job, at its priority"),
    new Option("--behind <job>", "just after this waiting job").conflicts("aheadOf"),
    new Option("--priority <n>", "higher goes first").conflicts(["aheadOf", "behind"]),
    ...jobOptions(),
  ]).action(async (id, flags, self: Command) => {
    if ((flags.aheadOf ?? flags.behind ?? flags.priority) === undefined)
      self.error("error: say where to, with --ahead-of, --behind or --priority");
    await (await orderCommands()).moveJob(id, flags);
  });
  command(job, "preempt <job>", "Preempt a preemptible job, so that it waits in its queue again", [
    new Option("--reason <text>", "shown in the job's history"),
    ...jobOptions(),
  ]).action(async (id, flags) => (await orderCommands()).preemptJob(id, flags));
}
