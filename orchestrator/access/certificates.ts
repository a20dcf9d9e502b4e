import "reflect-metadata";
import { createPrivateKey, type KeyObject, randomBytes } from "node:crypto";
import * as x509 from "@peculiar/x509";
import { newKeyPair } from "../../core/protocol/keys.ts";

/** A certificate and its private key, in PEM. */
export interface Identity {
  cert: string;
  key: string;
}

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const CA_NAME = "CN=Dunlin fleet CA";

/** A device that boots with a wrong clock must still trust the orchestrator. */
const FOR_EVER = new Date("9999-12-31T23:59:59Z");

export async function createCa(): Promise<Identity> {
  const { publicKey, key } = newKeyPair();
  const cert = await sign(key, CA_NAME, publicKey, [
    new x509.BasicConstraintsExtension(true, 0, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.cRLSign, true),
  ]);
  return { cert, key };
}

export async function createServerIdentity(ca: Identity, names: string[]): Promise<Identity> {
  const { publicKey, key } = newKeyPair();
  const cert = await sign(ca.key, `CN=${names[0]}`, publicKey, [
    ...leafExtensions(x509.ExtendedKeyUsage.serverAuth),
    new x509.SubjectAlternativeNameExtension(
      names.map((value) => ({ type: "dns" as const, value })),
    ),
  ]);
  return { cert, key };
}

/** Only servers check a client's certificate, so its expiry does not depend on a device's clock. */
export function certifyClient(
  ca: Identity,
  name: string,
  publicKey: KeyObject,
  notAfter?: Date,
): Promise<string> {
  const extensions = leafExtensions(x509.ExtendedKeyUsage.clientAuth);
  return sign(ca.key, `CN=${name}`, publicKey, extensions, notAfter);
}

/** Whether the CA signed the certificate for that name. An expired certificate counts too. */
export async function isSignedFor(
  ca: Identity,
  certificate: string,
  name: string,
): Promise<boolean> {
  try {
    const parsed = new x509.X509Certificate(certificate);
    const { publicKey } = new x509.X509Certificate(ca.cert);
    return (
      parsed.subject === `CN=${name}` && (await parsed.verify({ publicKey, signatureOnly: true }))
    );
  } catch {
    return false;
  }
}

function leafExtensions(usage: x509.ExtendedKeyUsage): x509.Extension[] {
  return [
    new x509.BasicConstraintsExtension(false, undefined, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
    new x509.ExtendedKeyUsageExtension([usage]),
  ];
}

async function sign(
  caKey: string,
  subject: string,
  publicKey: KeyObject,
  extensions: x509.Extension[],
  notAfter: Date = FOR_EVER,
): Promise<string> {
  const pkcs8 = new Uint8Array(createPrivateKey(caKey).export({ type: "pkcs8", format: "der" }));
  const certificate = await x509.X509CertificateGenerator.create({
    notBefore: new Date(0),
    notAfter,
    serialNumber: `01${randomBytes(15).toString("hex")}`,
    issuer: CA_NAME,
    subject,
    publicKey: new Uint8Array(publicKey.export({ type: "spki", format: "der" })),
    signingKey: await crypto.subtle.importKey("pkcs8", pkcs8, ALGORITHM, false, ["sign"]),
    signingAlgorithm: ALGORITHM,
    extensions,
  });
  return certificate.toString("pem");
}
