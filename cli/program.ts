import { Command, Option } from "commander";
import { VERSION } from "../core/platform/package.ts";
import {
  agentOptions,
  clientOptions,
  daemonOptions,
  ipfsOptions,
  jobOptions,
  listOptions,
  orchestratorOptions,
  outputOption,
  repeatable,
  s3Option,
  versionOption,
} from "./options.ts";
import { applySettings, Setting } from "./settings.ts";

// Each command's code loads when it runs, so an agent holds nothing of the orchestrator in memory.
const bidCommands = () => import("./commands/bids.ts");
const jobCommands = () => import("./commands/job.ts");
const nodeCommands = () => import("./commands/node.ts");
const runCommands = () => import("./commands/run.ts");

export function createProgram(): Command {
  const program = new Command("dunlin")
    .description("Run Wasm and Docker jobs on a fleet of small machines, next to their data.")
    .version(VERSION)
    .showHelpAfterError("Add --help to see how to use it.")
    .exitOverride()
    .hook("preAction", (root, command) => applySettings(root, command));
  addServers(program);
  addRun(program);
  const job = program.command("job").description("Submit and inspect jobs");
  addJob(job);
  addBids(job);
  addNode(program.command("node").description("Inspect the fleet"));
  return program;
}

function command(parent: Command, usage: string, description: string, options: Option[]): Command {
  const child = parent.command(usage).description(description);
  for (const option of options) child.addOption(option);
  return child;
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
  ]).action(async (flags) => (await import("./commands/orchestrator.ts")).orchestrator(flags));

  command(program, "agent", "Run an agent on this device", [
    ...daemonOptions(),
    new Setting("--join <token>", "enrol with this token; needed only the first time"),
    ...agentOptions(),
  ]).action(async (flags) => (await import("./commands/agent.ts")).agent(flags));

  command(
    program,
    "join-token",
    "Print a token with which one device can join",
    clientOptions(),
  ).action(async (flags) => (await nodeCommands()).joinToken(flags));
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
  )
    .addHelpText(
      "after",
      "\nExamples:\n  dunlin run summarise.wasm -u readings.csv -- /inputs/readings.csv\n  dunlin run grep --all -s site=oslo -i /var/log/app:/in -- -i error",
    )
    .action(async (module, args, flags) => (await runCommands()).runModule(module, args, flags));
}

function addJob(job: Command): void {
  command(job, "run <file>", "Submit a JSON or YAML job (- for stdin) and show its output", [
    new Option("-d, --detach", "print the job's ID, and don't wait"),
    ...clientOptions(),
  ]).action(async (file, flags) => (await runCommands()).runJobFile(file, flags));

  command(job, "plan <file>", "Show who would run a job, and why each other node would not", [
    outputOption(),
    ...clientOptions(),
  ]).action(async (file, flags) => (await import("./commands/job-plan.ts")).planJob(file, flags));

  command(job, "list", "List jobs, the newest first", [...listOptions(20), ...jobOptions()]).action(
    async (flags) => (await jobCommands()).listJobs(flags),
  );

  command(job, "describe <job>", "Show a job's state, executions and history", [
    versionOption(),
    outputOption(),
    ...jobOptions(),
  ]).action(async (id, flags) => (await jobCommands()).describeJob(id, flags));

  command(job, "nodes <job>", "Show how a job stands on each node", [
    versionOption(),
    outputOption(),
    ...jobOptions(),
  ]).action(async (id, flags) => (await jobCommands()).showNodes(id, flags));

  command(job, "rerun <job>", "Run a job again, as its next version", [
    new Option("--failed", "only on the nodes where an ops job did not complete"),
    new Option("-d, --detach", "print the job's ID, and don't wait"),
    ...jobOptions(),
  ]).action(async (id, flags) => (await runCommands()).rerunJob(id, flags));

  command(job, "logs <job>", "Print a job's output", [
    versionOption(),
    new Option("-f, --follow", "go on until the job ends"),
    new Option("--execution <id>", "of this execution only"),
    ...jobOptions(),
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
  command(job, "held", "List the bids that wait for approval", [
    outputOption(),
    ...jobOptions(),
  ]).action(async (flags) => (await bidCommands()).listHeldBids(flags));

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
    outputOption(),
    ...clientOptions(),
  ]).action(async (name, flags) => (await nodeCommands()).describeNode(name, flags));
}
