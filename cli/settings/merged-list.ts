import { splitGrant, splitPathGrant } from "../../core/model/net/grant.ts";

/** A new signer or address replaces all the old ones. */
const REPLACED_WHOLE = new Set(["allow-upgrade", "orchestrator"]);

const keyOf = (pair: string): string => pair.replace(/=.*/s, "");
const resourceOf = (pair: string): string => keyOf(pair).toLowerCase();

/** Extracts the part of an entry that identifies it, for lists where that is not the whole entry. */
const SUBJECTS: Record<string, (entry: string) => string> = {
  label: keyOf,
  "allow-path": (grant) => splitPathGrant(grant).path.replace(/\/+$/, ""),
  "allow-topic": (grant) => splitGrant(grant).subject,
  "allow-setting": keyOf,
  resource: resourceOf,
  "max-per-job": resourceOf,
};

/** On a second install, a new entry replaces those with its subject, so it can narrow a grant. */
export function mergedList(setting: string, earlier: string[], given: string[]): string[] {
  if (REPLACED_WHOLE.has(setting)) return given;
  const subjectOf = SUBJECTS[setting] ?? ((entry: string): string => entry);
  const renewed = new Set(given.map(subjectOf));
  return [...earlier.filter((entry) => !renewed.has(subjectOf(entry))), ...given];
}
