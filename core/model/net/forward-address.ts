import { invalid } from "../../base/errors.ts";
import { quote } from "../../base/messages.ts";
import { authorityOf, canonicalHost, type Destination } from "./domains.ts";

/** Reads `HOST:PORT`, or a port alone for one on the device itself. */
export function parseForwardAddress(text: string): Destination {
  const [, name = "localhost", digits] = /^(?:([^:]+|\[.+\]):)?(\d{1,5})$/.exec(text.trim()) ?? [];
  const [host, port] = [canonicalHost(name), Number(digits)];
  if (host === undefined || !(port >= 1 && port <= 65_535))
    throw invalid(
      `${quote(text)} is not a host and a port`,
      "Write it like 127.0.0.1:80, camera.local:554 or [::1]:22.",
    );
  return { host: host === "localhost" ? "127.0.0.1" : host, port };
}

/** Gives each address one spelling, so that an owner's list can be compared as text. */
export function normalForwardAddress(text: string): string {
  return authorityOf(parseForwardAddress(text));
}
