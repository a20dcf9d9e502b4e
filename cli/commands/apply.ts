import { invalid } from "../../core/base/errors.ts";
import { listSome, plural } from "../../core/base/messages.ts";
import { carryOut } from "../apply/carry-out.ts";
import { type Definitions, readDefinitions } from "../apply/definitions.ts";
import { differs, type Plan } from "../apply/plan.ts";
import { planJobs } from "../apply/plan-jobs.ts";
import { planPrune } from "../apply/plan-prune.ts";
import { checkMayChangeQueues, planQueues } from "../apply/plan-queues.ts";
import { headingOf, planLines, summaryOf } from "../apply/report.ts";
import type { DunlinClient } from "../client/client.ts";
import { linesOfProblem } from "../input/file-problems.ts";
import type { TemplateFlags } from "../input/template-variables.ts";
import type { ClientFlags } from "../settings/options.ts";
import { exitCodeFor } from "../terminal/exit-codes.ts";
import { printData } from "../terminal/output.ts";
import { print, printError, printStderr, printWarnings } from "../terminal/print.ts";
import { clientFor } from "./connect.ts";

const IGNORED_SHOWN_MAX = 10;
const EXIT_DIFFERS = 1;
/** For `diff`, which keeps 1 for a difference. This is EX_SOFTWARE of sysexits.h. */
const EXIT_OTHER_ERROR = 70;

type ApplyFlags = ClientFlags &
  TemplateFlags & { prune?: boolean; dryRun?: boolean; force?: boolean; adopt?: boolean };

export async function applyFiles(paths: string[], flags: ApplyFlags): Promise<void> {
  const client = clientFor(flags);
  const { definitions, plan } = await check(client, paths, flags);
  const items = plan.steps.map(({ item }) => item);
  if (flags.dryRun) return printPlan(definitions, plan, flags);

  if (flags.output === "table") print(planLines(items, { showsNew: false }));
  else printStderr(items.filter(({ Action }) => Action === "prune").map(headingOf));
  try {
    await carryOut(plan.steps);
  } finally {
    if (flags.output !== "table") printData(flags, dataOf(definitions, plan));
  }
  if (flags.output === "table") print(summaryOf(items, "done"));
  const skipped = items.filter(({ Action }) => Action === "skip").map(({ Name }) => Name);
  if (skipped.length > 0)
    printWarnings([
      `The fleet still differs from the files in ${listSome(skipped, 10)}. Change the files to match, or add --force.`,
    ]);
}

export async function diffFiles(paths: string[], flags: ApplyFlags): Promise<void> {
  try {
    const { definitions, plan } = await check(clientFor(flags), paths, { ...flags, dryRun: true });
    if (plan.steps.some(({ item }) => differs(item))) process.exitCode = EXIT_DIFFERS;
    printPlan(definitions, plan, flags);
  } catch (error) {
    printError(error);
    const code = exitCodeFor(error);
    process.exitCode = code === EXIT_DIFFERS ? EXIT_OTHER_ERROR : code;
  }
}

/** Checks the files, and then has the orchestrator check them. @throws once it has printed every problem. */
async function check(
  client: DunlinClient,
  paths: string[],
  flags: ApplyFlags,
): Promise<{ definitions: Definitions; plan: Plan }> {
  const definitions = await readDefinitions(paths, flags);
  const { ignored, problems } = definitions;
  if (ignored.length > 0)
    printStderr(`Ignored, as neither job nor queue: ${listSome(ignored, IGNORED_SHOWN_MAX)}`);
  const plan =
    problems.length > 0
      ? { steps: [], warnings: [], problems }
      : await planAll(client, definitions, flags);
  printWarnings(plan.warnings);
  if (plan.problems.length === 0) return { definitions, plan };

  if (flags.output !== "table") printData(flags, dataOf(definitions, plan));
  printStderr(plan.problems.flatMap(linesOfProblem));
  throw invalid(`Found ${plural(plan.problems.length, "problem")}, and changed nothing`, "");
}

/** Queues come first, because jobs need them. Pruning comes last, so that a failure stops no job. */
async function planAll(
  client: DunlinClient,
  definitions: Definitions,
  flags: ApplyFlags,
): Promise<Plan> {
  const pruning = await planPrune(client, definitions, flags);
  const queues = await planQueues(client, definitions.queues);
  if (!flags.dryRun) await checkMayChangeQueues(client, queues);
  let jobs = await planJobs(client, definitions, flags);
  if (jobs.missingInterpreter && !flags.dryRun) {
    await (await import("./interpreter.ts")).setUpInterpreter(client, jobs.missingInterpreter);
    jobs = await planJobs(client, definitions, flags);
  }
  return {
    steps: [...queues, ...jobs.steps, ...pruning.steps],
    warnings: [...jobs.warnings, ...pruning.warnings],
    problems: jobs.problems,
  };
}

function printPlan(definitions: Definitions, plan: Plan, flags: ApplyFlags): void {
  const items = plan.steps.map(({ item }) => item);
  if (flags.output !== "table") printData(flags, dataOf(definitions, plan));
  else print(planLines(items, { showsNew: true }), summaryOf(items, "planned"));
}

function dataOf({ setName, ignored }: Definitions, { steps, warnings, problems }: Plan): object {
  const Items = steps.map(({ item }) => item);
  return { ApplySet: setName, Items, Ignored: ignored, Warnings: warnings, Problems: problems };
}
