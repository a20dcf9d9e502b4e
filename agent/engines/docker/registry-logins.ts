import { join } from "node:path";
import { readJsonFile } from "../../../core/platform/files.ts";

export const DOCKER_HUB = "docker.io";

interface Config {
  auths?: Record<string, { auth?: string; identitytoken?: string }>;
}

/** The host that an image's name starts with, by Docker's own rule. */
export function registryOf(image: string): string {
  const [first = "", ...rest] = image.split("/");
  return rest.length > 0 && /[.:A-Z]|^localhost$/.test(first) ? hostOf(first) : DOCKER_HUB;
}

/** What `docker login` has stored for that registry, as the API wants it. It is read anew each time. */
export async function loginFor(
  registry: string,
  directory: string | undefined,
): Promise<string | undefined> {
  const config =
    directory === undefined
      ? undefined
      : await readJsonFile<Config>(join(directory, "config.json"));
  const [serveraddress, { auth = "", identitytoken } = {}] =
    Object.entries(config?.auths ?? {}).find(([server]) => hostOf(server) === registry) ?? [];
  const [, username, password] = /^(.*?):(.*)$/s.exec(Buffer.from(auth, "base64").toString()) ?? [];
  if (!username && !identitytoken) return undefined;
  return encodeLogin({ serveraddress, username, password, identitytoken });
}

export function encodeLogin(fields: Record<string, string | undefined>): string {
  const login = Buffer.from(JSON.stringify(fields));
  // The URL alphabet, but with its padding.
  return login.toString("base64").replaceAll("+", "-").replaceAll("/", "_");
}

function hostOf(server: string): string {
  const host = server.toLowerCase().replace(/^https?:\/\/|\/.*$/g, "");
  return /^(index|registry-1)\.docker\.io$/.test(host) ? DOCKER_HUB : host;
}
