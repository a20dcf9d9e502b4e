import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { causeOf } from "../../core/model/errors.ts";
import { unlessMissing } from "../../core/platform/files.ts";
import type { Membership } from "../link/identity.ts";
import { parseMembership } from "../link/identity.ts";
import { KEY_FILE, MEMBERSHIP_FILE, ORIGIN_KEY_FILE } from "../store/layout.ts";
import { type Finding, problem } from "./finding.ts";

/** What joining has left in the agent's directory. */
export type Enrolment =
  | { state: "none" }
  | { state: "unreadable"; finding: Finding }
  | { state: "joined"; membership: Membership; key: string | undefined; isMarkedAsCopy: boolean };

export function joinAgain(directory: string, name = "NAME"): string {
  return `Delete ${directory}, and join with a token from \`dunlin join-token --replace ${name}\`.`;
}

/** Only reads, unlike the agent's own way, which enrols and marks copies. */
export async function readEnrolment(directory: string): Promise<Enrolment> {
  const read = (name: string): Promise<string | undefined> =>
    unlessMissing(readFile(join(directory, name), "utf8"));
  try {
    const text = await read(MEMBERSHIP_FILE);
    if (text === undefined) return { state: "none" };
    const membership = parseMembership(text);
    const [key, originKey] = [await read(KEY_FILE), await read(ORIGIN_KEY_FILE)];
    if (membership)
      return { state: "joined", membership, key, isMarkedAsCopy: originKey !== undefined };
    const message = `${join(directory, MEMBERSHIP_FILE)} is damaged`;
    return { state: "unreadable", finding: problem(message, joinAgain(directory)) };
  } catch (error) {
    const message = `The files in ${directory} can't be read (${causeOf(error)})`;
    const fix = "Run this as the agent's user, with the agent's --data-dir.";
    return { state: "unreadable", finding: problem(message, fix) };
  }
}
