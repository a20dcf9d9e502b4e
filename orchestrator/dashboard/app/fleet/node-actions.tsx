import type { JSX } from "preact";
import type { NodeStateView } from "../../../api/replies/index.ts";
import { Action } from "../parts/action.tsx";
import { put } from "../state/api.ts";

export function NodeActions({
  node: { Info, Membership, Scheduling },
}: {
  node: NodeStateView;
}): JSX.Element {
  const path = `nodes/${encodeURIComponent(Info.NodeID)}`;
  if (Membership !== "APPROVED")
    return (
      <>
        {Membership === "PENDING" && (
          <Action label="Reject" needs="admin" run={() => put(path, { Action: "reject" })} />
        )}
        <Action
          label="Approve"
          needs="admin"
          look="primary"
          run={() => put(path, { Action: "approve" })}
        />
      </>
    );
  return (
    <>
      {Scheduling === "Open" ? (
        <Action label="Cordon" needs="admin" run={() => put(`${path}/cordon`)} />
      ) : (
        <Action label="Uncordon" needs="admin" run={() => put(`${path}/uncordon`)} />
      )}
      {(Scheduling === "Open" || Scheduling === "Cordoned") && (
        <Action
          label="Drain"
          needs="admin"
          look="danger"
          question={`Drain ${Info.NodeID}?`}
          run={(fields) => put(`${path}/drain`, { Deadline: fields.get("deadline") })}
        >
          <p>
            It takes no new work, and its services move to other nodes. What is left at the deadline
            is stopped.
          </p>
          <label class="field">
            Deadline
            <input name="deadline" defaultValue="1h" required />
          </label>
        </Action>
      )}
    </>
  );
}
