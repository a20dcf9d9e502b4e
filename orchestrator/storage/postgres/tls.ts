import { existsSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { isIP } from "node:net";
import { join } from "node:path";
import {
  type ConnectionOptions,
  checkServerIdentity,
  createSecureContext,
  type PeerCertificate,
  type SecureVersion,
} from "node:tls";
import { invalid, messageOf } from "../../../core/base/errors.ts";
import { quote } from "../../../core/base/messages.ts";
import { homeDirectory } from "../../../core/platform/files.ts";

/**
 * libpq's TLS settings. The `pg` package has a mode that follows libpq, but it knows neither `allow`,
 * nor a second attempt, nor the variables and default files.
 */

/** For each `sslmode`, whether the first attempt to connect uses TLS, and whether the second does. */
const ATTEMPTS = {
  disable: [false],
  allow: [false, true],
  prefer: [true, false],
  require: [true],
  "verify-ca": [true],
  "verify-full": [true],
};

type Mode = keyof typeof ATTEMPTS;

/** The URL's parameters, each with the variable that applies when it is absent. */
const VARIABLES = {
  sslmode: "PGSSLMODE",
  requiressl: "PGREQUIRESSL",
  sslrootcert: "PGSSLROOTCERT",
  sslcert: "PGSSLCERT",
  sslkey: "PGSSLKEY",
  sslpassword: undefined,
  sslcrl: "PGSSLCRL",
  sslcrldir: "PGSSLCRLDIR",
  sslnegotiation: "PGSSLNEGOTIATION",
  ssl_min_protocol_version: "PGSSLMINPROTOCOLVERSION",
  ssl_max_protocol_version: "PGSSLMAXPROTOCOLVERSION",
  channel_binding: "PGCHANNELBINDING",
};

type Parameters = Partial<Record<keyof typeof VARIABLES, string>>;

export interface TlsSettings {
  /** The URL without these settings, since `pg` would let them override its options. */
  plainUrl: string;
  attempts: boolean[];
  isDirect: boolean;
  /** Reads the files each time, so that a renewed certificate needs no restart. */
  readOptions(): Promise<ConnectionOptions>;
}

export function tlsSettingsOf(url: string, env: NodeJS.ProcessEnv): TlsSettings {
  const plain = new URL(url);
  const given: Parameters = {};
  for (const [name, variable] of Object.entries(VARIABLES))
    given[name as keyof Parameters] = (variable && env[variable]) || undefined;
  // In libpq, a plus sign is not a space.
  for (const [name, value] of new URLSearchParams(plain.search.replaceAll("+", "%2B"))) {
    if (name === "ssl") given.sslmode = value === "true" ? "require" : `ssl=${value}`;
    else if (name === "requiressl") given.sslmode = value === "1" ? "require" : "prefer";
    else if (Object.hasOwn(VARIABLES, name)) given[name as keyof Parameters] = value;
    else continue;
    plain.searchParams.delete(name);
  }
  const mode = modeOf(given);
  return {
    plainUrl: plain.href,
    attempts: ATTEMPTS[mode],
    isDirect: given.sslnegotiation === "direct",
    readOptions: () => readOptions(mode, given, join(env.HOME || homeDirectory(), ".postgresql")),
  };
}

function modeOf(given: Parameters): Mode {
  const usesPublicRoots = given.sslrootcert === "system";
  const unverified = given.requiressl === "1" ? "require" : "prefer";
  const mode = (given.sslmode ?? (usesPublicRoots ? "verify-full" : unverified)) as Mode;
  if (!Object.hasOwn(ATTEMPTS, mode))
    throw invalid(
      `${quote(mode)} is not an sslmode`,
      `In --store or PGSSLMODE, give sslmode one of ${Object.keys(ATTEMPTS).join(", ")}.`,
    );
  if (usesPublicRoots && mode !== "verify-full")
    throw invalid(`sslmode=${mode} is too weak for sslrootcert=system`, "Use sslmode=verify-full.");
  if (given.sslnegotiation === "direct" && ATTEMPTS[mode].includes(false))
    throw invalid(`sslmode=${mode} is too weak for sslnegotiation=direct`, "Use sslmode=require.");
  // `pg` can't require channel binding, so the certificate must prove the server's identity.
  return given.channel_binding === "require" && mode !== "verify-ca" ? "verify-full" : mode;
}

async function readOptions(
  mode: Mode,
  given: Parameters,
  directory: string,
): Promise<ConnectionOptions> {
  // A named file must exist. libpq ignores a missing one, so a typo there turns verification off.
  const read = async (named: string | undefined, fallback: string): Promise<string | undefined> => {
    const path = named || [join(directory, fallback)].find(existsSync);
    return path && readFile(path, "utf8");
  };
  let files: ConnectionOptions;
  try {
    const ca =
      given.sslrootcert === "system" ? undefined : await read(given.sslrootcert, "root.crt");
    if (ca !== undefined && !ca.includes("CERTIFICATE-----"))
      throw new Error("the root certificate is not in PEM");
    const cert = await read(given.sslcert, "postgresql.crt");
    const key = cert && (await read(given.sslkey, "postgresql.key"));
    if (cert !== undefined && !key) throw new Error("the client certificate or its key is missing");
    const lists = given.sslcrldir
      ? [
          given.sslcrl && (await readFile(given.sslcrl, "utf8")),
          ...(await listsIn(given.sslcrldir)),
        ]
      : [await read(given.sslcrl, "root.crl")];
    const crl = lists.join("").match(/-----BEGIN X509 CRL[^-]*-----[^-]+-----END X509 CRL-----/g);
    if (crl && process.versions.deno)
      throw new Error("Deno ignores revocation lists; use Node or Bun");
    files = {
      ca,
      cert,
      key,
      crl: crl ?? undefined,
      passphrase: given.sslpassword,
      minVersion: given.ssl_min_protocol_version as SecureVersion | undefined,
      maxVersion: given.ssl_max_protocol_version as SecureVersion | undefined,
    };
    // A key that does not match its certificate would otherwise look like a server without TLS.
    createSecureContext(files);
  } catch (error) {
    throw invalid(
      `The TLS settings for PostgreSQL can't be used: ${messageOf(error)}`,
      `Check the files that --store and the PGSSL* variables name, and those in ${directory}.`,
    );
  }
  if (mode === "verify-ca" && !files.ca)
    throw invalid(
      "sslmode=verify-ca needs a root certificate",
      "Name the CA's file in sslrootcert or PGSSLROOTCERT. For a public CA, use sslmode=verify-full.",
    );
  return {
    ...files,
    rejectUnauthorized: mode === "verify-full" || files.ca !== undefined,
    checkServerIdentity: mode === "verify-full" ? checkName : () => undefined,
  };
}

/** The revocation lists in a directory that `openssl rehash` has prepared. */
async function listsIn(directory: string): Promise<string[]> {
  const names = (await readdir(directory)).filter((name) => /\.r\d+$/.test(name));
  return Promise.all(names.map((name) => readFile(join(directory, name), "utf8")));
}

/** Unlike Node, libpq also finds an IP address among the DNS names, or as the common name. */
function checkName(host: string, certificate: PeerCertificate): Error | undefined {
  const names = certificate.subjectaltname?.split(", ") ?? [];
  const hasAddresses = names.some((name) => name.startsWith("IP Address:"));
  const isNamed =
    names.includes(`DNS:${host}`) || (!hasAddresses && certificate.subject?.CN === host);
  return isIP(host) && isNamed ? undefined : checkServerIdentity(host, certificate);
}
