import { join } from "node:path";
import type { TlsCredentials } from "../../core/protocol/keys.ts";
import { PACKET_BYTES_MAX } from "../../core/protocol/messages.ts";
import {
  CHANNELS,
  downTopic,
  EVERY_UP_TOPIC,
  ORCHESTRATOR_ID,
  upTopic,
} from "../../core/protocol/topics.ts";

/** By default, Mosquitto drops all but 1,000 messages when a fleet sends faster than the orchestrator reads. */
const QUEUED_MESSAGES_MAX = 200_000;

export interface MosquittoOptions {
  /** Where the files will be, on the broker's machine. */
  directory: string;
  port: number;
  /** The address to listen on. The default is every interface. */
  host?: string;
}

/** What Mosquitto 2 needs to serve a fleet, by file name. Only `broker.key` is a secret. */
export function mosquittoFiles(
  { ca, cert, key }: TlsCredentials,
  { directory, port, host }: MosquittoOptions,
): Record<string, string> {
  const settings = [
    "# A client is whoever its certificate says, so it can take neither another's topics nor its connection.",
    "allow_anonymous false",
    `acl_file ${join(directory, "acl")}`,
    `max_packet_size ${PACKET_BYTES_MAX}`,
    `max_queued_messages ${QUEUED_MESSAGES_MAX}`,
    "set_tcp_nodelay true",
    "",
    `listener ${port}${host === undefined ? "" : ` ${host}`}`,
    `cafile ${join(directory, "ca.crt")}`,
    `certfile ${join(directory, "broker.crt")}`,
    `keyfile ${join(directory, "broker.key")}`,
    "require_certificate true",
    "use_identity_as_username true",
    "use_username_as_clientid true",
  ];
  const acl = [
    `user ${ORCHESTRATOR_ID}`,
    `topic readwrite ${EVERY_UP_TOPIC}`,
    `topic write ${downTopic("+")}`,
    "",
    ...CHANNELS.map((channel) => `pattern write ${upTopic("%u", channel)}`),
    `pattern read ${downTopic("%u")}`,
  ];
  return {
    "mosquitto.conf": `${settings.join("\n")}\n`,
    acl: `${acl.join("\n")}\n`,
    "ca.crt": ca,
    "broker.crt": cert,
    "broker.key": key,
  };
}
