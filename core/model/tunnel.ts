/**
 * A tunnel carries bytes between a user and a node. The orchestrator asks for it over MQTT, and the
 * agent dials a websocket of its own for it, so that a slow tunnel holds up no other message.
 */

/** The feature of an agent that opens tunnels. */
export const TUNNELS = "tunnels";

export const TUNNELS_MAX = { node: 64, orchestrator: 2048 };
/** A job's ports need no admin, so they can't take the last of the tunnels. */
export const TASK_PORT_TUNNELS_MAX = { node: 48, orchestrator: 1536 };
/** A tunnel that has carried nothing for this long is closed. */
export const TUNNEL_IDLE_MS_MAX = 30 * 60_000;
export const FILES_PER_PAGE = 1000;

export type TunnelRequest =
  /** Connects to an address on the owner's list. With `isCheck`, it only says whether it would. */
  | { kind: "forward"; address: string; isCheck?: boolean }
  /** Connects to a port that the node has opened for a task. The node chooses the host itself. */
  | { kind: "task-port"; address: string; isCheck?: boolean }
  /** Sends one page of a directory as JSON, or of the allowed paths if there is no `path`. */
  | { kind: "list"; path?: string; after?: string }
  /** Sends a file. It starts at `offset` if the file still has that `tag`. */
  | { kind: "read"; path: string; resume?: { offset: number; tag: string } }
  /** Replaces a file once all of its content has arrived. */
  | { kind: "write"; path: string; mode?: number; bytes?: number };

/** What the agent says as it accepts a request to read a file. */
export interface OpenedFile {
  bytes: number;
  offset: number;
  mode: number;
  /** Changes whenever the file does. */
  tag: string;
}

export function tunnelPath(tunnelId: string): string {
  return `/v1/tunnels/${tunnelId}`;
}
