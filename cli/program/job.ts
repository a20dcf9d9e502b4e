import { type Command, Option } from "commander";
import { JOB_STATES } from "../../core/model/job.ts";
import { JOB_TYPES } from "../../core/model/job-spec.ts";
import { wholeNumberUpTo } from "../settings/flag-values.ts";
import {
  command,
  ipfsOptions,
  jobCommand,
  jobOptions,
  limitOption,
  listOptions,
  outputOption,
  repeatable,
  s3Option,
  versionOption,
  withoutOutput,
} from "../settings/options.ts";

const rolloutActions = () => import("../commands/rollout.ts");
const triggerActions = () => import("../commands/trigger.ts");
const jobActions = () => import("../commands/job.ts");
const waitingActions = () => import("../commands/job-waiting.ts");
const runActions = () => import("../commands/job-run.ts");
const checkActions = () => import("../commands/job-checks.ts");

export function addJob(program: Command): void {
  const job = command(program, "job", "Submit and inspect jobs");
  addBasics(job);
  addBids(job);
  addVersions(job);
  addQueueOrder(job);
  addTrigger(job);
}

function addBasics(job: Command): void {
  jobCommand(job, "run <file>", "Submit a JSON or YAML job (- for stdin) and show its output", [
    new Option("-d, --detach", "print the job's ID, and don't wait"),
    new Option("--no-stdin", "do not say that piped input is left unread"),
    ...templateOptions(),
  ]).action(async (file, flags) => (await runActions()).runJobFile(file, flags));

  jobCommand(job, "validate <files...>", "Check job files, and name the line of each mistake", [
    new Option(
      "--online",
      "also have the orchestrator check secrets, sources, publishers and webhooks",
    ),
    ...templateOptions(),
  ]).action(async (files, flags) => (await checkActions()).validateJobs(files, flags));

  command(job, "schema", "Print the JSON Schema with which editors complete job files", [
    outputOption(),
  ]).action(async (flags) => (await checkActions()).showSchema(flags));

  jobCommand(
    job,
    "plan <file>",
    "Show which nodes would run a job, and why each other node would not",
    templateOptions(),
  ).action(async (file, flags) => (await checkActions()).planJob(file, flags));

  jobCommand(
    job,
    "compare <file>",
    "Show what a job file would change in the job of its name",
    templateOptions(),
  ).action(async (file, flags) => (await checkActions()).compareJob(file, flags));

  jobCommand(job, "list", "List jobs, the newest first", [
    new Option("--job-set <name>", "only those of this job set"),
    new Option("--queue <name>", "only those of this queue"),
    new Option("--search <text>", "a part of the name, or the start of the ID"),
    repeatable(new Option("--state <state>", `only those that are ${JOB_STATES.join(", ")}`)),
    repeatable(new Option("--type <type>", `only ${JOB_TYPES.join(", ")}`)),
    ...listOptions(20),
  ]).action(async (flags) => (await jobActions()).listJobs(flags));

  jobCommand(job, "describe <job>", "Show a job's state, executions and history", [
    versionOption(),
  ]).action(async (id, flags) => (await jobActions()).describeJob(id, flags));

  for (const [name, description, list] of [
    ["executions", "List a job's executions", "listExecutions"],
    ["history", "List what has happened to a job", "listHistory"],
  ] as const)
    jobCommand(job, `${name} <job>`, description, [
      versionOption(),
      new Option("--all-versions", "of every version"),
    ]).action(async (id, flags) => (await jobActions())[list](id, flags));

  jobCommand(job, "results <job>", "List where a job's results are", resultOptions()).action(
    async (id, flags) => (await jobActions()).listResults(id, flags),
  );

  jobCommand(job, "nodes <job>", "Show a job's state on each node", [versionOption()]).action(
    async (id, flags) => (await jobActions()).showNodes(id, flags),
  );

  jobCommand(job, "rerun <job>", "Run a job again, as its next version", [
    new Option(
      "--failed",
      "only the nodes of an ops job, or the steps of a workflow, that did not complete",
    ),
    versionOption(),
    new Option("-d, --detach", "print the job's ID, and don't wait"),
  ]).action(async (id, flags) => (await jobActions()).rerunJob(id, flags));

  command(job, "logs <job>", "Print a job's output", [
    versionOption(),
    new Option("-f, --follow", "keep printing until the job ends"),
    new Option("--execution <id>", "of this execution only"),
    new Option("--task <name>", "of this task, rather than the main one"),
    new Option("--step <name>", "of this step of a workflow only"),
    new Option("--tail", "skip what is already there"),
    ...withoutOutput(jobOptions()),
  ]).action(async (id, flags) => (await jobActions()).showLogs(id, flags));

  jobCommand(job, "get <job>", "Download a job's results", [
    ...resultOptions(),
    new Option("--output-dir <directory>", "empty or new, except for a cron job (default: job-ID)"),
    s3Option(),
    ...ipfsOptions(),
  ]).action(async (id, flags) => (await import("../commands/job-get.ts")).getResults(id, flags));

  jobCommand(
    job,
    "undownloaded",
    "List the jobs with results that are kept until downloaded",
  ).action(async (flags) => (await jobActions()).listUndownloaded(flags));

  jobCommand(job, "discard-results <job>", "Remove a job's undownloaded results for good").action(
    async (id, flags) => (await jobActions()).discardUndownloaded(id, flags),
  );

  jobCommand(job, "stop <job>", "Stop a job", [
    new Option("--reason <text>", "shown in the job's history"),
  ]).action(async (id, flags) => (await jobActions()).stopJob(id, flags));
}

export function templateOptions(): Option[] {
  return [
    repeatable(new Option("-V, --template-vars <name=value>", "fill {{.name}} in the file")),
    repeatable(
      new Option(
        "-E, --template-envs <regex>",
        "fill variables from the environment variables whose names match",
      ),
    ),
    new Option("--no-template", "leave {{.name}} in the file as it is"),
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
  jobCommand(job, "held", "List the bids that wait for approval").action(async (flags) =>
    (await waitingActions()).listHeldBids(flags),
  );

  for (const [action, verb] of [
    ["approve", "Approve"],
    ["reject", "Reject"],
  ] as const) {
    jobCommand(job, `${action} <job>`, `${verb} a job's held bids`, [
      new Option("--node <name>", "only this node's"),
      new Option("--execution <id>", "only this one"),
      new Option("--reason <text>", "shown in the job's history"),
    ]).action(async (id, flags) => (await waitingActions()).decideBids(action, id, flags));
  }
}

function addQueueOrder(job: Command): void {
  jobCommand(job, "move <job>", "Change a job's position in its queue", [
    new Option("--ahead-of <job>", "just before this waiting job, at its priority"),
    new Option("--behind <job>", "just after this waiting job").conflicts("aheadOf"),
    new Option("--priority <n>", "higher goes first").conflicts(["aheadOf", "behind"]),
  ]).action(async (id, flags, self: Command) => {
    if ((flags.aheadOf ?? flags.behind ?? flags.priority) === undefined)
      self.error("error: say where to, with --ahead-of, --behind or --priority");
    await (await waitingActions()).moveJob(id, flags);
  });
  jobCommand(
    job,
    "preempt <job>",
    "Preempt a preemptible job, so that it waits in its queue again",
    [new Option("--reason <text>", "shown in the job's history")],
  ).action(async (id, flags) => (await waitingActions()).preemptJob(id, flags));
}

function addTrigger(job: Command): void {
  const nodeOption = (): Option => new Option("--node <name>", "only on this node");
  jobCommand(job, "trigger <job>", "Show what a job's trigger has done, and when it fires next", [
    nodeOption(),
    new Option("--history", "show each minute of the last four hours"),
  ]).action(async (id, flags) => (await triggerActions()).showTrigger(id, flags));

  jobCommand(job, "failed <job>", "List the messages that a trigger's runs failed on", [
    nodeOption(),
    limitOption(100),
  ]).action(async (id, flags) => (await triggerActions()).listFailed(id, flags));

  jobCommand(job, "replay <job>", "Run a trigger's failed messages again", [nodeOption()]).action(
    async (id, flags) => (await triggerActions()).changeFailed("replay", id, flags),
  );

  jobCommand(job, "discard-failed <job>", "Delete a trigger's failed messages", [
    nodeOption(),
  ]).action(async (id, flags) => (await triggerActions()).changeFailed("discard", id, flags));

  jobCommand(job, "state <job>", "Show a handler's state on each node", [nodeOption()]).action(
    async (id, flags) => (await triggerActions()).showState(id, flags),
  );

  jobCommand(job, "reset-state <job>", "Delete a handler's state, and restart the handler", [
    nodeOption(),
    new Option("--yes", "do not ask for confirmation"),
  ]).action(async (id, flags) => (await triggerActions()).resetState(id, flags));
}

function addVersions(job: Command): void {
  const earlier = (flag: string, help: string): Option =>
    new Option(`${flag} <version>`, help).argParser(wholeNumberUpTo(1e9));
  jobCommand(job, "versions <job>", "List a job's versions, and what each changed").action(
    async (id, flags) => (await rolloutActions()).listVersions(id, flags),
  );
  jobCommand(job, "diff <job>", "Show how a version differs from an earlier one", [
    earlier("--from", "the earlier one (default: the one before)"),
    versionOption(),
  ]).action(async (id, flags) => (await rolloutActions()).showDiff(id, flags));
  jobCommand(job, "revert <job>", "Bring back an earlier version, as the next one", [
    earlier("--to", "which (default: the one before, or the one that a rollout is replacing)"),
  ]).action(async (id, flags) => (await rolloutActions()).revert(id, flags));
}

export function addRollout(program: Command): void {
  const rollout = command(
    program,
    "rollout",
    "Follow and control a new version of a service or a daemon",
  );
  const status =
    "Show how far the latest version has come; exit with 1 if it is paused, reverted or stopped";
  jobCommand(rollout, "status <job>", status, [
    new Option("-w, --watch", "keep watching until it is rolled out and no longer monitored"),
  ]).action(async (id, flags) => (await rolloutActions()).showRollout(id, flags));
  for (const [action, description] of [
    ["pause", "Start no further wave"],
    ["resume", "Continue, and ignore the failures so far"],
    ["promote", "Continue without waiting for the canary, this wave or the monitoring"],
    ["abort", "Go back to the version that was being replaced"],
  ] as const) {
    const own = action === "promote" ? [new Option("--all", "to every node at once")] : [];
    jobCommand(rollout, `${action} <job>`, description, own).action(async (id, flags) =>
      (await rolloutActions()).controlRollout(action, id, flags),
    );
  }
}
