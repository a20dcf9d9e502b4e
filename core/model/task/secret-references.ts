import { descriptorOf } from "./engines/engines.ts";
import { type Spec, sourcesOf, type Task } from "./task.ts";

/** `secret:NAME` and `env:NAME`, which stand for values that a job does not hold. */

export const SECRET_NAME = /^[A-Za-z0-9][\w.-]{0,127}$/;
export const SECRET_NAME_HINT = "Use up to 128 letters, digits, dots, dashes and underscores.";

export interface Reference {
  kind: "secret" | "env";
  name: string;
}

export type Credentials = Record<string, string | undefined>;

export function referenceIn(value: string | undefined): Reference | undefined {
  const [, kind, name] = /^(secret|env):(.*)$/s.exec(value ?? "") ?? [];
  return name === undefined ? undefined : { kind: kind as Reference["kind"], name };
}

export function credentialsOf({ Params }: Spec): Credentials | undefined {
  return (Params as { Credentials?: Credentials } | undefined)?.Credentials;
}

export function headersOf({ Type, Params }: Spec): Credentials | undefined {
  return Type === "http" ? (Params as { Headers?: Credentials }).Headers : undefined;
}

/** A copy of the task with a value in place of each reference. */
export function resolved(task: Task, valueFor: (reference: Reference) => string): Task {
  const copy = structuredClone(task);
  const resolve = (value: string): string => {
    const reference = referenceIn(value);
    return reference ? valueFor(reference) : value;
  };
  const { Engine, Publisher, Env } = copy;
  const maps = [
    Env,
    headersOf(Publisher),
    ...[Engine, Publisher, ...sourcesOf(copy)].map(credentialsOf),
  ];
  for (const map of maps.filter((each) => each !== undefined))
    for (const [key, value] of Object.entries(map))
      if (typeof value === "string") map[key] = resolve(value);
  descriptorOf(Engine).replaceVariables?.(Engine.Params, resolve);
  return copy;
}

export function referencesIn(task: Task, kind: Reference["kind"]): string[] {
  const names = new Set<string>();
  // This runs for every task and most have no references, so the copy is usually avoided.
  if (!JSON.stringify(task).includes(`${kind}:`)) return [];
  resolved(task, (reference) => {
    if (reference.kind === kind) names.add(reference.name);
    return "";
  });
  return [...names];
}
