import { isIP } from "node:net";
import { InvalidArgumentError } from "commander";
import fc from "fast-check";
import { expect, test } from "vitest";
import { inputFor, publisherFor } from "../../cli/input/data-flags.ts";
import * as flags from "../../cli/settings/flag-values.ts";
import { anyText, joined, mistyped, property, soup, unlessRefused } from "../support/properties.ts";

const path = fc.stringMatching(/^(\/[\w .é-]{0,4}\w){1,3}$/);
const optional = (arbitrary) => fc.option(arbitrary, { nil: undefined });
const flagOf = (...parts) => parts.filter((part) => part).join(":");

property(
  "a path on the node is told from its target and its mode",
  [path, optional(path), fc.constantFrom(undefined, "ro", "rw")],
  (SourcePath, target, mode) =>
    expect(inputFor(flagOf(SourcePath, target, mode))).toEqual({
      Source: { Type: "localDirectory", Params: { SourcePath, ReadWrite: mode === "rw" } },
      Target: target ?? SourcePath,
    }),
);

const url = joined(
  fc.constantFrom("http://a.example", "https://u:p@a.example:8443", "http://[::1]:80"),
  path,
  fc.constantFrom("", "?at=12:30", "?to=http://b.example:80/f"),
);
const remote = fc.oneof(
  url.map((URL) => [URL, { Type: "urlDownload", Params: { URL } }]),
  path.map((key) => [`s3://b${key}`, { Type: "s3", Params: { Bucket: "b", Key: key.slice(1) } }]),
  path.map((rest) => [`ipfs://c${rest}`, { Type: "ipfs", Params: { CID: `ipfs://c${rest}` } }]),
);

property(
  "an address keeps its own colons",
  [remote, optional(path), fc.constantFrom(undefined, "ro")],
  ([address, Source], target, mode) =>
    expect(inputFor(flagOf(address, target, mode))).toEqual({
      Source,
      Target: target ?? "/inputs",
    }),
);

property(
  "a whole number is taken up to its limit",
  [fc.integer({ min: -9, max: 99 }), fc.nat(99)],
  (number, max) =>
    expect(unlessRefused(() => flags.wholeNumberUpTo(max)(`${number}`), InvalidArgumentError)).toBe(
      number >= 0 && number <= max ? number : undefined,
    ),
);

const host = fc.oneof(fc.domain(), fc.ipV4(), fc.ipV6(), soup("0", ":", "::", ".", "1"));

property(
  "a host to advertise is refused, or is all of a URL's host and names one machine",
  [fc.oneof(host, mistyped(host), joined(host, fc.constantFrom("]/", "]#")))],
  (text) => {
    const bare = unlessRefused(() => flags.parseHost(text));
    if (bare === undefined) return;
    const { hostname, port } = new URL(`https://${isIP(bare) === 6 ? `[${bare}]` : bare}:8443`);
    expect(port).toBe("8443");
    expect(["0.0.0.0", "[::]"]).not.toContain(hostname);
  },
);

test("a label's value is as long as a node may report", () => {
  expect(flags.checkLabel(`a=${"x".repeat(256)}`)).toHaveLength(258);
  expect(() => flags.checkLabel(`a=${"x".repeat(257)}`)).toThrow("too long");
});

const READERS = [
  inputFor,
  publisherFor,
  flags.parseNetworkReach,
  flags.parseDockerHost,
  flags.checkAddressRange,
  flags.parseName,
  flags.parseCapacity,
  flags.checkLabel,
];
const typed = fc.constantFrom(
  "s3://b/k:/in:ro",
  "/a:/b",
  "http",
  "unix:///a",
  "fd00::/8",
  "1GiB",
  "a=b",
);

property(
  "every flag's reader gives a value or a refusal",
  [fc.oneof(anyText, mistyped(typed))],
  (text) => {
    for (const read of READERS) expect(unlessRefused(() => read(text))).not.toBeNaN();
    expect(unlessRefused(() => flags.durationUpTo("1h")(text), InvalidArgumentError)).not.toBe(0);
  },
);
