import type { NodeStateView } from "../../../core/api/replies/index.ts";
import { describeMismatch, PROTOCOLS } from "../../../core/protocol/versions.ts";
import type { ConnectionHistory, DisconnectionRecord } from "../../fleet/disconnections.ts";
import { isoTime } from "./iso-time.ts";

const HOW: Record<DisconnectionRecord["how"], string> = {
  stopped: "Its agent was stopped, as at a shutdown",
  upgrading: "Its agent restarted for an upgrade",
  moved: "It moved on to another orchestrator",
  dropped: "Its connection broke unexpectedly, as after a crash or a cut link",
  silent: "It fell silent, as after a power cut or on a dead link",
  rejected: "An admin rejected it",
  unnoticed: "Its connection ended unnoticed",
};

export function disconnectionView({
  ending,
  foreignProtocols,
}: ConnectionHistory): Pick<NodeStateView, "LastDisconnection" | "Incompatible"> {
  const mismatch = foreignProtocols && describeMismatch(foreignProtocols, PROTOCOLS);
  return {
    Incompatible: mismatch && `${mismatch.message}. ${mismatch.hint}`,
    LastDisconnection: ending && {
      How: ending.how,
      Message: [HOW[ending.how], ...(ending.back ? [meanwhile(ending.back)] : [])].join(". "),
      At: isoTime(ending.atMs),
      BackAt: isoTime(ending.back?.atMs),
      Restarted: ending.back?.restarted,
      Rebooted: ending.back?.rebooted,
    },
  };
}

function meanwhile({ restarted, rebooted }: NonNullable<DisconnectionRecord["back"]>): string {
  if (rebooted) return "The device had rebooted";
  if (!restarted) return "The device had not rebooted, and its agent had run on";
  return rebooted === undefined
    ? "Its agent had started anew"
    : "The device had not rebooted, but its agent had started anew";
}
