import { isIP } from "node:net";
import fc from "fast-check";
import { expect } from "vitest";
import { destinationOf, socketAddressOf } from "../../agent/engines/wasm/wasip2/addresses.ts";
import { canonicalHost, checkDomainRule, permits, ruleFor } from "../../core/model/net/domains.ts";
import { parseEndpoint, parseS3Address, s3Address } from "../../core/model/task/storage.ts";
import { AddressRanges } from "../../core/platform/address-ranges.ts";
import { anyText, joined, mistyped, property, unlessRefused } from "../support/properties.ts";

const groups = (count, max) =>
  fc.array(fc.oneof(fc.constant(0), fc.nat(max)), { minLength: count, maxLength: count });
const hex = (numbers) => numbers.map((number) => number.toString(16)).join(":");
const port = fc.oneof(fc.constantFrom(80, 443), fc.integer({ min: 1, max: 65_535 }));
const host = fc.oneof(fc.domain(), fc.ipV4Extended(), fc.ipV6());
const scope = fc.constantFrom("", ".", "*.");

property("a host's one spelling is its own", [fc.oneof(host, mistyped(host), anyText)], (text) => {
  const spelling = canonicalHost(text);
  expect(spelling && canonicalHost(spelling)).toBe(spelling);
});

property("every spelling of an IPv4 address comes to the plain one", [groups(4, 255)], (octets) => {
  const plain = octets.join(".");
  const number = Buffer.from(octets).readUInt32BE();
  const octal = octets.map((octet) => `0${octet.toString(8)}`).join(".");
  const others = [`${plain}.`, `${number}`, octal, `[::FFFF:${plain}]`, `64:ff9b::${plain}`];
  expect(others.map(canonicalHost)).toEqual(others.map(() => plain));
});

const labels = fc.array(fc.constantFrom("a", "b", "ab"), { minLength: 1, maxLength: 3 });

property(
  "a rule permits by whole labels and by port",
  [scope, labels, fc.constantFrom(undefined, 80, 81), labels, fc.constantFrom(80, 81, 443)],
  (prefix, ruled, rulePort, asked, port) => {
    const rule = `${prefix}${ruled.join(".").toUpperCase()}${rulePort ? `:${rulePort}` : ""}`;
    const extra = asked.length - ruled.length;
    const isWithin = extra >= 0 && ruled.every((label, at) => asked[extra + at] === label);
    const isDepthRight = { "": extra === 0, ".": true, "*.": extra > 0 }[prefix];
    expect(permits([rule], { host: asked.join("."), port })).toBe(
      isWithin && isDepthRight && (rulePort ? port === rulePort : port !== 81),
    );
  },
);

property("the rule that a denial suggests would permit it", [host, port], (text, port) => {
  const destination = { host: canonicalHost(text), port };
  fc.pre(destination.host !== undefined);
  expect(permits([checkDomainRule(ruleFor(destination))], destination)).toBe(true);
});

property(
  "a rule is refused, or checks again as itself",
  [mistyped(joined(scope, host, fc.constantFrom("", ":443", ":8080")))],
  (text) => {
    const rule = unlessRefused(() => checkDomainRule(text));
    expect(rule && checkDomainRule(rule)).toBe(rule);
  },
);

for (const [tag, count, width, format] of [
  ["ipv4", 4, 8, (numbers) => numbers.join(".")],
  ["ipv6", 8, 16, hex],
]) {
  const address = groups(count, 2 ** width - 1);
  const bits = count * width;

  property(
    `an ${tag} range holds an address unless a bit of its prefix differs`,
    [address, fc.nat(bits), fc.nat(bits - 1)],
    (base, prefix, bit) => {
      const at = Math.floor(bit / width);
      const other = base.with(at, base[at] ^ (1 << (width - 1 - (bit % width))));
      const ranges = new AddressRanges([`${format(base)}/${prefix}`]);
      expect([base, other].map((each) => ranges.has(format(each)))).toEqual([true, bit >= prefix]);
    },
  );

  property(`a guest's ${tag} socket address survives as text`, [address, port], (address, port) => {
    const socket = { tag, val: { address, port } };
    // Neither family takes an IPv4 address in IPv6's form.
    fc.pre(!address.join().startsWith("0,0,0,0,0,65535,"));
    expect(socketAddressOf(destinationOf(socket, tag))).toMatchObject(socket);
  });
}

property(
  "a mistyped range is refused, or holds its own address",
  [mistyped(joined(fc.oneof(fc.ipV4(), fc.ipV6()), fc.constantFrom("", "/8", "/64")))],
  (text) => {
    const address = text.trim().replace(/^\[|]?(\/.*)?$/g, "");
    const ranges = unlessRefused(() => new AddressRanges([text]));
    if (ranges) expect([isIP(address) > 0, ranges.has(address)]).toEqual([true, true]);
  },
);

const key = fc.string({ unit: fc.constantFrom(..."ab./ :?#%*é\n") });

property(
  "an S3 address reads back, unless a URL could not carry its key",
  [fc.stringMatching(/^[a-z][a-z0-9.-]{2,9}$/), key],
  (Bucket, Key) => {
    const isCarried = Key.split("/").every((name) => name !== "." && name !== "..");
    expect(unlessRefused(() => parseS3Address(s3Address({ Bucket, Key })))).toEqual(
      isCarried ? { Bucket, Key } : undefined,
    );
  },
);

property(
  "an endpoint is refused, or takes a path after it",
  [joined(mistyped(fc.webUrl()), fc.constantFrom("", "/", "?", "#"))],
  (text) => {
    const endpoint = unlessRefused(() => parseEndpoint(text));
    if (!endpoint) return;
    expect(parseEndpoint(endpoint)).toBe(endpoint);
    expect(new URL(`${endpoint}/bucket`).pathname).toMatch(/\/bucket$/);
  },
);
