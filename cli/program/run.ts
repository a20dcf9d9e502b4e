import { type Command, Option } from "commander";
import { command, jobOptions, repeatable } from "../settings/options.ts";

export function addRun(program: Command): void {
  command(
    program,
    "run <program> [args...]",
    "Run a script, a Wasm module, an image, or grep, tail or copy, and show its output",
    [
      new Option("-a, --all", "run on every matching node").conflicts("count"),
      repeatable(new Option("--node <name>", "run on this node").conflicts(["all", "count"])),
      repeatable(
        new Option("--then <program>", "then run this once, with the results at /in").conflicts(
          "service",
        ),
      ),
      new Option("--allow-partial", "with --then, go on even if some runs fail"),
      new Option("--stdin", "send standard input, however long it takes to arrive"),
      new Option("--no-stdin", "leave standard input unread, as a `while read` loop needs"),
      repeatable(
        new Option(
          "-u, --upload <file[:target]>",
          "send a file or directory along (default target: /inputs/NAME)",
        ),
      ),
      repeatable(
        new Option(
          "-i, --input <source:target[:rw]>",
          "mount a path that is on the node, an https://, s3://, oci:// or ipfs:// address, or the results of job://NAME",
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
      new Option("--service", "keep it running; with --all or --node, as a daemon"),
      new Option("--network <type>", "none, http, full, or for an image bridge"),
      repeatable(new Option("--domain <rule>", "let it reach this host, such as .example.com")),
      repeatable(new Option("--port <port[:target]>", "open this port on the device")),
      repeatable(new Option("--device <path>", "give a container this device")),
      new Option("--gpu <n>", "give a container this many GPUs"),
      new Option("--gpu-vendor <name>", "take only GPUs by nvidia, amd or intel"),
      new Option("--gpu-model <words>", "take only GPUs of this model, such as T4"),
      new Option("--gpu-memory <size>", "take only GPUs with at least this much memory"),
      repeatable(
        new Option("--resource <name=count>", "reserve what an agent offers with --resource"),
      ),
      new Option("--workdir <path>", "a container's working directory"),
      new Option("--count <n>", "run this many partitions"),
      new Option("--priority <n>", "higher goes first among waiting jobs"),
      new Option("--queue <name>", "the queue to wait in"),
      new Option("--pool <name>", "run only on the nodes of this pool"),
      new Option("--preemptible", "let it be preempted, and then wait in its queue again"),
      new Option("--job-set <name>", "add it to this set, to be watched or stopped as one"),
      new Option(
        "--entrypoint <name>",
        "a module's export to call (default: _start), or a container's program",
      ),
      new Option(
        "--program-name <name>",
        "a module's argv[0], for one that holds several programs",
      ),
      new Option("--cpu <cores>", "reserve this much CPU (default: 100m; for an image 250m)"),
      new Option("--memory <size>", "the memory limit (default: 128MiB; for an image 256MiB)"),
      new Option("--disk <size>", "the limit on what it writes (default: 1GiB)"),
      new Option("--timeout <duration>", "the limit on its run time (default: 1h)"),
      new Option("--queue-timeout <duration>", "wait this long for a node that can run it"),
      new Option("--dry-run", "only show which nodes would run it"),
      new Option("-d, --detach", "print the job's ID, and don't wait"),
      ...jobOptions(),
    ],
  ).action(async (module, args, flags) =>
    (await import("../commands/run.ts")).runModule(module, args, flags),
  );
}
