import type { MqttClient } from "mqtt";
import { messageOf } from "../../core/base/errors.ts";
import type { Closable } from "../../core/platform/cleanup.ts";

/** Reports the cause each time that a connection to the site's broker ends or can't be made. */
export function whenOutOfReach(client: MqttClient, onProblem: (problem: string) => void): Closable {
  let cause: string | undefined;
  const onClose = (): void =>
    onProblem(`the site's broker is out of reach: ${cause || "the connection closed"}`);
  client.on("error", (error) => {
    cause = messageOf(error);
  });
  client.on("connect", () => {
    cause = undefined;
  });
  client.on("close", onClose);
  return { close: () => void client.off("close", onClose) };
}
