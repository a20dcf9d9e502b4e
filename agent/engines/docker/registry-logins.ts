import { join } from "node:path";
import type { DockerParams } from "../../../core/model/task/task.ts";
import { readJsonFile } from "../../../core/platform/files.ts";

export const DOCKER_HUB = "docker.io";

interface Stored {
  /** `username:password` in base64. */
  auth?: string;
  username?: string;
  password?: string;
  identitytoken?: string;
  registrytoken?: string;
}

interface Config {
  auths?: Record<string, Stored | null> | null;
}

/** The host that an image's name starts with, by Docker's own rule. */
export function registryOf(image: string): string {
  const [first = "", ...rest] = image.split("/");
  return rest.length > 0 && /[.:A-Z]|^localhost$/.test(first) ? hostOf(first) : DOCKER_HUB;
}

/** Reads the login that `docker login` stored for the registry, encoded for the API. */
export async function loginFor(
  registry: string,
  directory: string | undefined,
): Promise<string | undefined> {
  if (directory === undefined) return undefined;
  const config = await readJsonFile<Config>(join(directory, "config.json"));
  for (const [serveraddress, stored] of Object.entries(config?.auths ?? {})) {
    if (!stored || hostOf(serveraddress) !== registry) continue;
    const { auth = "", identitytoken, registrytoken } = stored;
    const [, username = stored.username, password = stored.password] =
      /^(.*?):(.*)$/s.exec(Buffer.from(auth, "base64").toString()) ?? [];
    // A credential helper leaves an empty entry.
    if (username || identitytoken || registrytoken)
      return encodeLogin({ serveraddress, username, password, identitytoken, registrytoken });
  }
  return undefined;
}

/** No server is named, as the containerd store drops a login that spells it unlike the image. */
export function loginWith(login: NonNullable<DockerParams["Credentials"]>): string {
  return encodeLogin({ username: login.Username, password: login.Password });
}

function encodeLogin(fields: Record<string, string | undefined>): string {
  const login = Buffer.from(JSON.stringify(fields));
  // Docker wants base64url with padding.
  return login.toString("base64").replaceAll("+", "-").replaceAll("/", "_");
}

function hostOf(server: string): string {
  const host = server.toLowerCase().replace(/^https?:\/\/|\/.*$/g, "");
  return /^(index|registry-1)\.docker\.io$/.test(host) ? DOCKER_HUB : host;
}
