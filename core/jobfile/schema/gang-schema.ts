import type * as z from "zod";
import { quote, suggest } from "../../base/messages.ts";
import { wrongField } from "../../base/problems.ts";
import { FRAMEWORKS, type Framework, type FrameworkName } from "../../model/gang/frameworks.ts";
import { CLEAN_UPS } from "../../model/gang/rules.ts";
import { GANG_PORT, isReachable, MEMBERS_MAX, rolesOf } from "../../model/gang.ts";
import type { GangSpec, JobSpec } from "../../model/job-spec.ts";
import { LABEL_KEY, LABEL_KEY_HINT } from "../../model/selectors.ts";
import type { Task } from "../../model/task/task.ts";
import { duration, fields, flag, integer, matching, oneOf, text } from "./fields.ts";

/** A role's name becomes part of an environment variable's name. */
const ROLE_NAME = /^[a-z][a-z\d-]{0,62}$/i;

type GivenGang = Omit<GangSpec, "MinAvailable" | "Success" | "CleanUp"> & Partial<GangSpec>;
type GivenJob = Pick<JobSpec, "Type" | "Count" | "Tasks">;

export const gangSchema: z.ZodType<GivenGang> = fields({
  Framework: oneOf(Object.keys(FRAMEWORKS) as [FrameworkName, ...FrameworkName[]])
    .optional()
    .describe("Sets the variables by which its processes find each other"),
  MinAvailable: integer(1, MEMBERS_MAX)
    .optional()
    .describe("The fewest members to start with; all by default"),
  Elastic: flag.default(false).describe("Members may join and leave while it runs"),
  Within: matching(LABEL_KEY, "a label's key", LABEL_KEY_HINT)
    .optional()
    .describe("A label, such as site, that has one value on all of its nodes"),
  StartTimeout: duration.default("5m").describe("If a member has not started by then, all stop"),
  Restarts: integer(0, 100).default(3).describe("The most restarts of one failed member"),
  Success: text(64).optional().describe("All, Any, or the role whose members must complete"),
  CleanUp: oneOf(CLEAN_UPS).optional().describe("For members that still run after the success"),
});

/** Checks a gang's roles, and fills in what follows from them and from its framework. */
export function readGang(
  given: GivenGang,
  job: GivenJob,
): Pick<JobSpec, "Gang" | "Count" | "Tasks"> {
  if (job.Type !== "batch")
    throw wrongField(
      ["Gang"],
      "is for a batch job",
      "Set Type to batch. A role with RestartPolicy Always is kept up while the gang runs.",
    );
  const framework = given.Framework && FRAMEWORKS[given.Framework];
  const Tasks = job.Tasks.map((task) => ({
    ...task,
    Name: framework ? task.Name.toLowerCase() : task.Name,
    Count: task.Count ?? 1,
    RestartPolicy: task.RestartPolicy ?? framework?.RestartPolicy ?? "Never",
  })) as JobSpec["Tasks"];
  Tasks.forEach(checkRole);
  if (framework) checkAgainst(framework, given, Tasks);

  const Count = rolesOf({ Tasks }).length;
  if (Count > MEMBERS_MAX)
    throw wrongField(
      ["Tasks"],
      `has ${Count} members, and a gang at most ${MEMBERS_MAX}`,
      "Lower a Count.",
    );
  if (job.Count > 1 && job.Count !== Count)
    throw wrongField(["Count"], "in a gang, each task has its own", "Move Count into the task.");
  const { MinAvailable = Count, CleanUp = framework?.CleanUp ?? "Stop" } = given;
  if (MinAvailable < Tasks.length || MinAvailable > Count)
    throw wrongField(
      ["Gang", "MinAvailable"],
      `must be from ${Tasks.length}, one of each role, to ${Count}, all members`,
      "Change it, or a task's Count.",
    );
  const Success = successOf(given, framework, Tasks);
  return { Gang: { ...given, MinAvailable, Success, CleanUp }, Count, Tasks };
}

/** @throws if a job that is not a gang has a role's fields. */
export function checkNoRoles({ Tasks }: GivenJob): void {
  for (const [index, task] of Tasks.entries())
    for (const field of ["Count", "RestartPolicy"] as const)
      if (task[field] !== undefined)
        throw wrongField(
          ["Tasks", index, field],
          "is for the roles of a gang",
          "Add Gang: {} to the job, or use the job's own Count and Retry.",
        );
}

function checkRole({ Name, Network, HealthCheck }: Task, index: number, all: Task[]): void {
  const at = ["Tasks", index];
  if (!ROLE_NAME.test(Name) || /^(all|any)$/i.test(Name))
    throw wrongField(
      [...at, "Name"],
      `${quote(Name)} can't name a role`,
      "Use letters, digits and dashes, like worker.",
    );
  // Success names a role in any case.
  if (all.findIndex((other) => other.Name.toLowerCase() === Name.toLowerCase()) < index)
    throw wrongField(
      [...at, "Name"],
      `${quote(Name)} is used twice`,
      "Give each role its own name.",
    );
  if (Network.Ports?.some((port) => port.Name === GANG_PORT))
    throw wrongField(
      [...at, "Network", "Ports"],
      `each member is given the port ${GANG_PORT}`,
      "Leave it out, or rename yours.",
    );
  if (HealthCheck)
    throw wrongField([...at, "HealthCheck"], "is for a service or a daemon", "Leave it out.");
}

function checkAgainst(
  framework: Framework,
  { Framework: name, Elastic }: GivenGang,
  tasks: Task[],
): void {
  for (const [index, task] of tasks.entries()) {
    const at = ["Tasks", index];
    if (!framework.roles.includes(task.Name))
      throw wrongField(
        [...at, "Name"],
        `${name} has no role ${quote(task.Name)}`,
        suggest(task.Name, framework.roles),
      );
    if (framework.single.includes(task.Name) && task.Count !== 1)
      throw wrongField([...at, "Count"], `${name} has one ${task.Name}`, "Leave Count out.");
    if (!isReachable(task))
      throw wrongField(
        [...at, "Network"],
        `members of ${name} must reach each other`,
        "Set Network: {Type: Full}.",
      );
    if (task.Network.Type === "Bridge" && !framework.usesOnePort)
      throw wrongField(
        [...at, "Network"],
        `${name} listens on ports of its own choice, which a bridge does not let in`,
        "Set Network: {Type: Full}.",
      );
  }
  const synonyms = tasks
    .map(({ Name }) => Name)
    .filter((role) => framework.exclusive?.includes(role));
  if (synonyms.length > 1)
    throw wrongField(
      ["Tasks"],
      `${name} has a ${synonyms.join(" or a ")}, not both`,
      "Remove one.",
    );
  const missing = framework.required?.find((role) => tasks.every(({ Name }) => Name !== role));
  if (missing)
    throw wrongField(["Tasks"], `${name} needs a ${missing}`, `Add a task named ${missing}.`);
  if (Elastic && !framework.takesNewMembers)
    throw wrongField(
      ["Gang", "Elastic"],
      `${name} takes no members once it runs`,
      "Leave it out. MinAvailable still lets it start with fewer.",
    );
}

function successOf(
  { Success: given, Elastic }: GivenGang,
  framework: Framework | undefined,
  tasks: Task[],
): string {
  const ending = tasks.filter((task) => task.RestartPolicy !== "Always").map(({ Name }) => Name);
  if (ending.length === 0)
    throw wrongField(
      ["Tasks"],
      "every role is always restarted, so the gang would never end",
      "Give one another RestartPolicy.",
    );
  const otherwise = Elastic && framework?.endsAsOne ? "Any" : "All";
  // Only the first member of a role is sure to exist.
  const choices = ["All", "Any", ...ending, ...ending.map((role) => `${role}-0`)];
  if (given === undefined)
    return framework?.decisive.find((each) => choices.includes(each)) ?? otherwise;
  const chosen = choices.find((choice) => choice.toLowerCase() === given.toLowerCase());
  if (chosen) return chosen;
  throw wrongField(
    ["Gang", "Success"],
    `${quote(given)} is not All, Any, or a role that ends`,
    suggest(given, choices),
  );
}
