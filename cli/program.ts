import { Command, Option } from "commander";
import { JOB_STATES, JOB_TYPES } from "../core/model/job.ts";
import { VERSION } from "../core/platform/package.ts";
import { addAdministration } from "./admin-program.ts";
import { agentOptions } from "./agent-options.ts";
import { addDeviceCommands } from "./device-program.ts";
import { addExamples } from "./examples.ts";
import { addRollout, addSecrets, addUpkeep, addVersions, addWatching } from "./fleet-program.ts";
import {
  clientOptions,
  command,
  daemonOptions,
  ipfsOptions,
  jobOptions,
  listOptions,
  outputOption,
  repeatable,
  s3Option,
  selectorOption,
  versionOption,
  withoutOutput,
} from "./options.ts";
import { orchestratorOptions, sharingOptions } from "./orchestrator-options.ts";
import { addSharing } from "./queue-program.ts";
import { applySettings } from "./settings/apply-settings.ts";
import { addCompletion, addContexts, addStatus } from "./status-program.ts";
import { remark, withoutPassword } from "./terminal/print.ts";
import { addRemoteCare } from "./upgrade-program.ts";

// Each command's code loads when it runs, so an agent holds nothing of the orchestrator in memory.
const bidCommands = () => import("./commands/bids.ts");
const jobCommands = () => import("./commands/job.ts");
const validateCommands = () => import("./commands/job-validate.ts");
const nodeCommands = () => import("./commands/node.ts");
const planCommands = () => import("./commands/job-plan.ts");
const runCommands = () => import("./commands/run.ts");

export function createProgram(): Command {
  const program = new Command("dunlin")
    .description("Run Wasm and Docker jobs on a fleet of small machines, next to their data.")
    .version(VERSION)
    .showHelpAfterError("Add --help to see how to use it.")
    .enablePositionalOptions()
    .configureOutput({
      outputError: (text) => {
        // What follows is the hint, with its own example of a URL.
        const hidden = text.replace(/^.*(?= is invalid\.)|^.*/s, withoutPassword);
        remark(...hidden.trimEnd().split("\n"));
      },
    })
    .exitOverride()
    .hook("preAction", (root, command) => applySettings(root, command));
  addServers(program);
  addDeviceCommands(program);
  addRun(program);
  const job = program.command("job").description("Submit and inspect jobs");
  addJob(job);
  addBids(job);
  addVersions(job);
  addRollout(
    program
      .command("rollout")
      .description("Follow and steer a new version of a service or a daemon"),
  );
  addSharing(program, job);
  const node = program.command("node").description("Inspect and manage the fleet");
  addNode(node);
  addUpkeep(node);
  addRemoteCare(program, node);
  addSecrets(
    program.command("secret").description("Manage the secrets that jobs name with secret:NAME"),
  );
  addWatching(program, job);
  addAdministration(program);
  addStatus(program, node);
  addContexts(
    program.command("context").description("Save the addresses and tokens of your fleets"),
  );
  addCompletion(program);
  addExamples(program);
  return program;
}

function addServers(program: Command): void {
  command(program, "up", "Run an orchestrator, its broker and one agent", [
    ...daemonOptions(),
    ...orchestratorOptions("open the fleet's ports, and tell devices to dial this address"),
    ...agentOptions(),
    new Option("--example", "run the example job once it is up"),
  ]).action(async (flags) => (await import("./commands/up.ts")).up(flags));

  command(program, "orchestrator", "Run an orchestrator and its broker, open to devices", [
    ...daemonOptions(),
    ...orchestratorOptions("the address that devices dial (default: this machine's first)"),
    ...sharingOptions(),
  ]).action(async (flags) => (await import("./commands/orchestrator.ts")).orchestrator(flags));
}

function addRun(program: Command): void {
  command(
    program,
    "run <module-or-image> [args...]",
    "Run a Wasm module, an image, or grep, tail or copy, and show its output",
    [
      new Option("-a, --all", "run on every matching node").conflicts("count"),
      repeatable(
        new Option(
          "-u, --upload <file[:target]>",
          "send a file or directory along (default target: /inputs/NAME)",
        ),
      ),
      repeatable(
        new Option(
          "-i, --input <source:target[:rw]>",
          "mount a path that is on the node, or an https://, s3:// or ipfs:// address",
        ),
      ),
      repeatable(new Option("-r, --result <path>", "keep what the task writes to this directory")),
      new Option(
        "-p, --publisher <where>",
        "s3://BUCKET/KEY, s3managed, ipfs, keep or noop (default: local)",
      ),
      repeatable(new Option("-e, --env <key=value>", "set a variable")),
      repeatable(new Option("-s, --selector <selector>", "run only on nodes whose labels match")),
      repeatable(new Option("--label <key=value>", "label the job")),
      new Option("--name <name>", "name the job; a name in use makes a new version"),
      new Option("--service", "keep it running; with --all, as a daemon"),
      new Option("--network <type>", "none, http, full, or for an image bridge"),
      repeatable(new Option("--domain <rule>", "let it reach this host, such as .example.com")),
      repeatable(new Option("--port <port[:target]>", "open this port on the device")),
      repeatable(new Option("--device <path>", "give a container this device")),
      new Option("--gpu <n>", "give a container this many GPUs"),
      new Option("--workdir <path>", "a container's working directory"),
      new Option("--count <n>", "run this many partitions"),
      new Option("--priority <n>", "higher goes first among waiting jobs"),
      new Option("--queue <name>", "the queue to wait in"),
      new Option("--pool <name>", "run only on the nodes of this pool"),
      new Option("--preemptible", "let it be stopped to make room, and then wait again"),
      new Option("--job-set <name>", "add it to this set, to be watched or stopped as one"),
      new Option(
        "--entrypoint <name>",
        "the export to call (default: _start), or a container's program",
      ),
      new Option("--cpu <cores>", "reserve this much CPU (default: 100m; for an image 250m)"),
      new Option("--memory <size>", "the memory limit (default: 128MiB; for an image 256MiB)"),
      new Option("--disk <size>", "the limit on what it writes (default: 1GiB)"),
      new Option("--timeout <duration>", "the limit on its run time (default: 1h)"),
      new Option("--queue-timeout <duration>", "wait this long for a node that can run it"),
      new Option("--dry-run", "only show who would run it"),
      new Option("-d, --detach", "print the job's ID, and don't wait"),
      ...jobOptions(),
    ],
  ).action(async (module, args, flags) => (await runCommands()).runModule(module, args, flags));
}

function addJob(job: Command): void {
  command(job, "run <file>", "Submit a JSON or YAML job (- for stdin) and show its output", [
    new Option("-d, --detach", "print the job's ID, and don't wait"),
    ...jobOptions(),
  ]).action(async (file, flags) => (await runCommands()).runJobFile(file, flags));

  command(job, "validate <files...>", "Check job files, and name the line of each mistake", [
    new Option("--online", "also have the orchestrator check secrets, publishers and webhooks"),
    ...jobOptions(),
  ]).action(async (files, flags) => (await validateCommands()).validateJobs(files, flags));

  command(job, "schema", "Print the JSON Schema with which editors complete job files", [
    outputOption(),
  ]).action(async (flags) => (await validateCommands()).showSchema(flags));

  command(job, "plan <file>", "Show who would run a job, and why each other node would not", [
    ...jobOptions(),
  ]).action(async (file, flags) => (await planCommands()).planJob(file, flags));

  command(job, "compare <file>", "Show what a job file would change in the job of its name", [
    ...jobOptions(),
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
    versionOption(),
    ...jobOptions(),
  ]).action(async (id, flags) => (await jobCommands()).listResults(id, flags));

  command(job, "nodes <job>", "Show how a job stands on each node", [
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
    new Option("-f, --follow", "go on until the job ends"),
    new Option("--execution <id>", "of this execution only"),
    new Option("--tail", "skip what is already there"),
    ...withoutOutput(jobOptions()),
  ]).action(async (id, flags) => (await jobCommands()).showLogs(id, flags));

  command(job, "get <job>", "Download a job's results", [
    versionOption(),
    new Option("--output-dir <directory>", "an empty or new directory (default: job-ID)"),
    s3Option(),
    ...ipfsOptions(),
    ...jobOptions(),
  ]).action(async (id, flags) => (await import("./commands/job-get.ts")).getResults(id, flags));

  command(job, "stop <job>", "Stop a job", [
    new Option("--reason <text>", "shown in the job's history"),
    ...jobOptions(),
  ]).action(async (id, flags) => (await jobCommands()).stopJob(id, flags));
}

function addBids(job: Command): void {
  command(job, "held", "List the bids that wait for approval", [...jobOptions()]).action(
    async (flags) => (await bidCommands()).listHeldBids(flags),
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

function addNode(node: Command): void {
  command(node, "list", "List nodes", [...listOptions(0), ...clientOptions()]).action(
    async (flags) => (await nodeCommands()).listNodes(flags),
  );
  command(node, "describe <node>", "Show a node's hardware, capacity and labels", [
    ...clientOptions(),
  ]).action(async (name, flags) => (await nodeCommands()).describeNode(name, flags));
  for (const [action, description] of [
    ["approve", "Let nodes take part"],
    ["reject", "Keep nodes out, until they are approved"],
    ["forget", "Remove nodes that are gone. One that turns up again is pending"],
    ["revoke", "Cut nodes off at once and for good, such as stolen ones"],
  ] as const) {
    const selects = action === "approve" || action === "reject";
    const options = [...(selects ? [selectorOption()] : []), ...clientOptions()];
    command(
      node,
      `${action} ${selects ? "[nodes...]" : "<nodes...>"}`,
      description,
      options,
    ).action(async (names, flags) => (await nodeCommands()).changeNodes(action, names, flags));
  }
  command(
    node,
    "replace <old> <new>",
    "Give a node's name and place to another, and revoke the old one",
    clientOptions(),
  ).action(async (old, successor, flags) =>
    (await nodeCommands()).replaceNode(old, successor, flags),
  );
}
