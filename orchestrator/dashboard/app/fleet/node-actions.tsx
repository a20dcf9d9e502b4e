import type { JSX } from "preact";
import type { NodeStateView } from "../../../../core/api/replies/index.ts";
import { Action } from "../parts/action.tsx";
import { call } from "../state/api.ts";

export function NodeActions({ Info, KeyID, Membership, Scheduling }: NodeStateView): JSX.Element {
  const change = (part: string, fields: object = {}): Promise<unknown> =>
    call(`nodes/${encodeURIComponent(Info.NodeID)}${part}`, {
      method: "PUT",
      query: { key_id: KeyID },
      body: JSON.stringify(fields),
    });
  const reject = (): Promise<unknown> => change("", { Action: "reject" });
  if (Membership !== "APPROVED")
    return (
      <>
        {Membership === "PENDING" && <Action label="Reject" needs="admin" run={reject} />}
        <Action
          label="Approve"
          needs="admin"
          variant="primary"
          question={
            Membership === "REJECTED" ? `Approve ${Info.NodeID}, which was rejected?` : undefined
          }
          run={() => change("", { Action: "approve" })}
        />
      </>
    );
  return (
    <>
      {Scheduling === "Open" ? (
        <Action label="Cordon" needs="admin" run={() => change("/cordon")} />
      ) : (
        <Action label="Uncordon" needs="admin" run={() => change("/uncordon")} />
      )}
      {(Scheduling === "Open" || Scheduling === "Cordoned") && (
        <Action
          key="drain"
          label="Drain"
          needs="admin"
          variant="danger"
          question={`Drain ${Info.NodeID}?`}
          run={(fields) => change("/drain", { Deadline: fields.get("deadline") })}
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
      <Action
        key="reject"
        label="Reject"
        needs="admin"
        variant="danger"
        question={`Reject ${Info.NodeID}?`}
        run={reject}
      >
        <p>
          It is disconnected at once, and its work is treated as lost. It stays listed, and can be
          approved again.
        </p>
      </Action>
    </>
  );
}
