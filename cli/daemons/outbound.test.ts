import { X509Certificate } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { expect, test } from "vitest";
import { scratch } from "../../test/support/environment.ts";
import { readCas } from "./outbound.ts";

const [PEM] = rootCertificates;
const CA = new X509Certificate(PEM);

function read(bytes) {
  const path = join(scratch(), "ca");
  writeFileSync(path, bytes);
  return readCas(path);
}

test.for([
  ["DER", CA.raw],
  ["PEM", `# Tromsø\n${PEM}`],
  ["PEM in UTF-16", Buffer.from(`\ufeff${PEM.replaceAll("\n", "\r\n")}`, "utf16le")],
])("a CA is read from %s", async ([, bytes]) => {
  expect(await read(bytes)).toEqual([CA.toString()]);
});

test.for([
  ["UTF-16 without a byte-order mark", Buffer.from(PEM, "utf16le")],
  ["Windows-1252", Buffer.from(`# Tromsø\n${PEM}`, "latin1")],
  ["is not a certificate", "hello"],
  ["is not a certificate", CA.raw.subarray(0, 100)],
])("a bad CA file is refused with %j", async ([message, bytes]) => {
  await expect(read(bytes)).rejects.toThrow(message);
});
