import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { parseEndpoint } from "../../model/task/storage.ts";
import { homeDirectory } from "../../platform/files.ts";
import type { SigningClock } from "./signing-clock.ts";

export const AMAZON_ENDPOINT = "https://s3.amazonaws.com";

const AMAZON = /^https:\/\/s3(?:[.-][a-z0-9-]+)?\.amazonaws\.com$/;

/** The pattern's only group is the area, such as `eu`. */
export const AMAZON_REGION_PATTERN = String.raw`([a-z]{2}|eusc)(?:-[a-z]+)+-\d+`;
/** This also matches hosts that are dialled as given, such as dual-stack, FIPS and Chinese endpoints. */
const REGION_IN_HOST = new RegExp(
  String.raw`[.-](${AMAZON_REGION_PATTERN})\.(?:vpce\.)?amazonaws\.(?:com|com\.cn|eu)$`,
);

export interface S3Credentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
}

/** The one S3 service that a process belongs to. Its credentials sign for no other. */
export interface S3Account {
  /** If this is absent, the endpoint is Amazon's. */
  endpoint?: string;
  region?: string;
  credentials?: S3Credentials;
  /** The service's time, which one request learns for all later requests. */
  clock?: SigningClock;
}

type Variables = Readonly<Record<string, string | undefined>>;

/** Reads the account as Amazon's tools do: from the variables, and then from the credentials file. */
export async function readS3Account(
  variables: Variables,
  endpoint = variables.AWS_ENDPOINT_URL_S3 || variables.AWS_ENDPOINT_URL,
): Promise<S3Account> {
  const address = endpoint ? parseEndpoint(endpoint) : undefined;
  return {
    endpoint: address && unlessAmazon(address),
    region: variables.AWS_REGION || variables.AWS_DEFAULT_REGION || amazonRegionOf(address),
    credentials: credentialsIn(variables) ?? credentialsIn(await readProfile(variables)),
  };
}

export function unlessAmazon(endpoint: string): string | undefined {
  return AMAZON.test(endpoint) ? undefined : endpoint;
}

export function amazonRegionOf(endpoint = ""): string | undefined {
  return REGION_IN_HOST.exec(endpoint)?.[1];
}

/** Whether an endpoint is the account's own service. An absent endpoint is. */
export function isOwnEndpoint(account: S3Account, endpoint: string | undefined): boolean {
  return endpoint === undefined || unlessAmazon(endpoint) === account.endpoint;
}

function credentialsIn(values: Variables): S3Credentials | undefined {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = values;
  if (!accessKeyId || !secretAccessKey) return undefined;
  return { accessKeyId, secretAccessKey, sessionToken: values.AWS_SESSION_TOKEN || undefined };
}

/** The profile's keys are the variables' names, in lower case. */
async function readProfile(variables: Variables): Promise<Variables> {
  const path =
    variables.AWS_SHARED_CREDENTIALS_FILE || join(homeDirectory(), ".aws", "credentials");
  const text = await readFile(path, "utf8").catch(() => "");
  const values: Record<string, string> = {};
  let isInside = false;
  for (const line of text.split(/[\r\n]+/).map((each) => each.trim())) {
    const section = /^\[(.*?)\]/.exec(line)?.[1];
    if (section !== undefined) isInside = section.trim() === (variables.AWS_PROFILE || "default");
    const [, key, value] = /^(\w+)\s*=\s*["']?([^\s"']+)/.exec(line) ?? [];
    if (isInside && key && value) values[key.toUpperCase()] = value;
  }
  return values;
}
