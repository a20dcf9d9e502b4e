import { X509Certificate } from "node:crypto";
import { invalid, messageOf } from "../../core/base/errors.ts";
import { Outbound } from "../../core/remote/outbound.ts";
import { type ProxySettings, proxySettingsIn } from "../../core/remote/proxy-rules.ts";
import { decodeUserFile, readUserFile } from "../input/user-files.ts";
import type { AgentFlags } from "../settings/agent-options.ts";
import { printWarnings } from "../terminal/print.ts";

const PEM = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

export async function outboundFor({ proxy, proxyBypass, extraCa }: AgentFlags): Promise<Outbound> {
  const { env } = process;
  const inherited = proxySettingsIn(proxy ? { NO_PROXY: env.no_proxy || env.NO_PROXY } : env);
  const proxies: ProxySettings = {
    ...inherited,
    ...(proxy && proxy !== "none" && { secure: proxy, plain: proxy }),
    bypass: [...inherited.bypass, ...proxyBypass],
  };
  if (extraCa === undefined) return new Outbound(proxies);
  // An explicit list of CAs replaces the ones that the runtime adds from this variable.
  const inheritedCas = env.NODE_EXTRA_CA_CERTS
    ? await readCas(env.NODE_EXTRA_CA_CERTS).catch((error: unknown) => {
        printWarnings([`NODE_EXTRA_CA_CERTS is ignored. ${messageOf(error)}`]);
        return [];
      })
    : [];
  return new Outbound(proxies, [...inheritedCas, ...(await readCas(extraCa))]);
}

/** Reads the certificates of a PEM file, or the one of a DER file, which is what Windows exports. */
export async function readCas(path: string): Promise<string[]> {
  const bytes = await readUserFile(path, "Check --extra-ca.");
  // DER starts with a sequence's tag and a long length, which no valid text does.
  const isDer = bytes[0] === 0x30 && (bytes[1] === 0x81 || bytes[1] === 0x82);
  const blocks = isDer ? undefined : (await decodeUserFile(bytes, path)).match(PEM);
  try {
    return (blocks ?? [bytes]).map((each) => new X509Certificate(each).toString());
  } catch {
    throw invalid(
      `${path} is not a certificate`,
      "Give --extra-ca the CA's certificate, in PEM or DER.",
    );
  }
}
