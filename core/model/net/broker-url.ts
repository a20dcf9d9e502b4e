import { invalid } from "../../base/errors.ts";
import { bareHost } from "../../base/hosts.ts";
import type { Destination } from "./domains.ts";

const PORTS = { plain: 1883, secure: 8883 };

export function brokerAddressOf(url: string): Destination & { isSecure: boolean } {
  const { protocol, hostname, port } = new URL(url);
  const isSecure = protocol === "mqtts:";
  const usualPort = isSecure ? PORTS.secure : PORTS.plain;
  return { host: bareHost(hostname), port: Number(port || usualPort), isSecure };
}

/** The text is never quoted back, since it may hold a password. */
export function checkBrokerUrl(text: string): string {
  if (text.includes("@"))
    throw invalid(
      "must not hold a user or a password",
      'Give them beside it, like Credentials: { Username: edge, Password: "secret:broker" }.',
    );
  const [, scheme, authority] = /^(mqtts?):\/\/([^/?#\\\s]+)\/?$/i.exec(text) ?? [];
  // URL puts a host in its canonical form only under a scheme that it knows.
  const known = URL.canParse(`http://${authority}`) && new URL(`http://${authority}`);
  if (!scheme || !known || known.port === "0")
    throw invalid(
      "is not the address of an MQTT broker",
      "Write it like mqtts://broker.example.com:8883, or with mqtt:// for no TLS. WebSockets are not supported.",
    );
  const { port } = new URL(text);
  return `${scheme.toLowerCase()}://${known.hostname}${port && `:${port}`}`;
}
