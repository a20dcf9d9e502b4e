import type { Command } from "commander";
import { shortId } from "../../core/model/job.ts";
import { clientFor } from "../commands/connect.ts";
import { applySettings } from "../settings/apply-settings.ts";
import { readContexts } from "../settings/contexts.ts";
import type { ClientFlags } from "../settings/options.ts";

/** The look-up is short, because a person is waiting at the prompt. */
const LOOKUP_MS_MAX = 2000;
const JOBS_OFFERED_MAX = 200;
/** The shell inserts a candidate without quoting it, so only plain words are offered. */
const PLAIN_WORD = /^[\w.@-]+$/;

type Kind = "job" | "job-set" | "node" | "queue" | "pool" | "context";

const KINDS: Record<string, Kind> = {
  job: "job",
  "ahead-of": "job",
  behind: "job",
  "job-set": "job-set",
  queue: "queue",
  pool: "pool",
  node: "node",
  nodes: "node",
  "node-and-changes": "node",
  "nodes-and-settings": "node",
  old: "node",
  new: "node",
  replace: "node",
  context: "context",
};

/** Lists the completions of the last word. */
export async function completions(program: Command, words: string[]): Promise<string[]> {
  const [typed, current = ""] = [words.slice(0, -1), words.at(-1)];
  if (typed.includes("--")) return [];
  let [command, rest] = [program, typed];
  for (const word of typed) {
    const child = command.commands.find((each) => each.name() === word);
    if (!child) break;
    [command, rest] = [child, rest.slice(1)];
  }
  // Completion stays silent if the line is incomplete or the orchestrator is down.
  const candidates = await candidatesFor(program, command, rest, current).catch(() => []);
  return candidates.filter((each) => each.startsWith(current) && PLAIN_WORD.test(each));
}

async function candidatesFor(
  program: Command,
  command: Command,
  typed: string[],
  current: string,
): Promise<string[]> {
  const help = command.createHelp();
  const options = help.visibleOptions(command);
  const pending = options.find(
    ({ long, short, required }) => required && [long, short].includes(typed.at(-1) ?? ""),
  );
  if (!pending && current.startsWith("-")) return options.flatMap(({ long }) => long ?? []);
  if (!pending && command.commands.length > 0)
    return help.visibleCommands(command).map((each) => each.name());

  const { operands } = command.parseOptions(pending ? typed.slice(0, -1) : typed);
  const last = command.registeredArguments.at(-1);
  const wanted =
    pending ?? command.registeredArguments[operands.length] ?? (last?.variadic ? last : undefined);
  const kind = wanted && KINDS[wanted.name()];
  return kind ? namesOf(kind, program, command, current) : (wanted?.argChoices ?? []);
}

async function namesOf(
  kind: Kind,
  program: Command,
  command: Command,
  start: string,
): Promise<string[]> {
  if (kind === "context") return (await readContexts()).contexts.map(({ name }) => name);
  setTimeout(() => process.exit(), LOOKUP_MS_MAX).unref();
  // Commander reads a flag's own variable only for the command that it runs.
  if (!command.getOptionValue("config"))
    command.setOptionValue("config", process.env.DUNLIN_CONFIG);
  await applySettings(() => program, command);
  const client = clientFor(command.opts<ClientFlags>());
  if (kind === "node") return (await client.fleet()).Items.map(({ NodeID }) => NodeID);
  if (kind === "queue" || kind === "pool")
    return (await client.queues())[kind === "queue" ? "Items" : "Pools"].map(({ Name }) => Name);
  if (kind === "job-set") {
    const latest = await client.jobs({ reverse: true }, JOBS_OFFERED_MAX);
    return [...new Set(latest.flatMap(({ JobSet }) => JobSet ?? []))];
  }
  const jobs = await client.jobs({ search: start || undefined, reverse: true }, JOBS_OFFERED_MAX);
  return jobs.map(({ ID, Name }) => (Name !== ID && Name.startsWith(start) ? Name : shortId(ID)));
}
