import { join } from "node:path";
import { writeFileDurably } from "../../core/platform/files.ts";
import type { ApiTokens } from "./api-tokens.ts";

/**
 * Where nobody gets in without a token, there must be an admin's. It goes into a file and not to the
 * terminal, which may be a log. Answers with that file's path, if a token was made.
 */
export async function ensureAdminToken(
  tokens: ApiTokens,
  directory: string,
): Promise<string | undefined> {
  if ((await tokens.list()).some(({ role, state }) => role === "admin" && state === "active"))
    return undefined;
  const { text } = await tokens.create({
    name: "first-admin",
    role: "admin",
    namespaces: [],
    by: "the orchestrator",
  });
  const path = join(directory, "first-token");
  await writeFileDurably(path, `${text}\n`);
  return path;
}
