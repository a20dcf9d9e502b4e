import { X509Certificate } from "node:crypto";
import { invalid } from "../../core/base/errors.ts";
import { Outbound } from "../../core/remote/outbound.ts";
import { type ProxySettings, proxySettingsIn } from "../../core/remote/proxy-rules.ts";
import { readUserFile } from "../input/user-files.ts";
import type { AgentFlags } from "../settings/agent-options.ts";

const PEM = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

export async function outboundFor(
  { proxy, proxyBypass, extraCa }: AgentFlags,
  env: NodeJS.ProcessEnv = process.env,
): Promise<Outbound> {
  const inherited = proxySettingsIn(proxy ? { NO_PROXY: env.no_proxy || env.NO_PROXY } : env);
  const proxies: ProxySettings = {
    ...inherited,
    ...(proxy && proxy !== "none" && { secure: proxy, plain: proxy }),
    bypass: [...inherited.bypass, ...proxyBypass],
  };
  if (extraCa === undefined) return new Outbound(proxies);
  // A list of our own would otherwise displace the one that the runtime adds.
  const runtimes = env.NODE_EXTRA_CA_CERTS
    ? await readCas(env.NODE_EXTRA_CA_CERTS).catch(() => [])
    : [];
  return new Outbound(proxies, [...runtimes, ...(await readCas(extraCa))]);
}

/** In PEM or, as Windows exports one, in DER. */
async function readCas(path: string): Promise<string[]> {
  const bytes = Buffer.from(await readUserFile(path, "Check --extra-ca."));
  try {
    const found = bytes.toString("latin1").replaceAll("\0", "").match(PEM) ?? [bytes];
    return found.map((each) => new X509Certificate(each).toString());
  } catch {
    throw invalid(`${path} is not a certificate`, "Give --extra-ca the CA's own, in PEM or DER.");
  }
}
