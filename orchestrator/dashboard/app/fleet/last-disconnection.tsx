import type { JSX } from "preact";
import type { NodeStateView } from "../../../../core/api/replies/index.ts";
import { Card, Facts } from "../parts/layout.tsx";
import { When } from "../parts/time.tsx";

/** How a node's last connection ended. While it is away, also what it last said of itself. */
export function LastDisconnection({ node }: { node: NodeStateView }): JSX.Element | null {
  const { LastDisconnection: ending, Connection, Vitals } = node;
  const isAway = Connection === "DISCONNECTED";
  if (!ending || (isAway && ending.BackAt)) return null;
  const last = isAway ? Vitals : undefined;
  return (
    <Card title={isAway ? "How it left" : "Last disconnection"}>
      <p class="lead">{ending.Message}.</p>
      <Facts
        of={{
          Left: ending.At && <When at={ending.At} />,
          Back: ending.BackAt && <When at={ending.BackAt} />,
          "Last load": last?.Load.toFixed(2),
          "Last temperature": last?.TemperatureC !== undefined && `${last.TemperatureC} °C`,
          "Last battery": last?.BatteryPercent !== undefined && `${last.BatteryPercent}%`,
          "Last health": last && (last.Concerns.join(", ") || "good"),
        }}
      />
    </Card>
  );
}
