import { useState } from "preact/hooks";
import type { SubmitReply } from "../../../../core/api/replies/index.ts";
import { type ApiError, toApiError } from "../state/api-error.ts";
import { basedOn, type Draft, discardDraft, drafts, saveDraft } from "../state/draft.ts";
import { currentUrl, goTo, jobPath } from "../state/location.ts";
import { type Check, postJob } from "./check.ts";
import { copiesOf } from "./files.ts";

interface Submitting {
  submit(check: Check): Promise<void>;
  isBusy: boolean;
  /** Why the draft, as it is now, was not submitted. */
  problem?: ApiError;
}

/** Submits a draft, on the condition that it replaces exactly what its check showed. */
export function useSubmit(draft: Draft): Submitting {
  const [isBusy, setBusy] = useState(false);
  const [failure, setFailure] = useState<{ revision: string; problem: ApiError }>();

  async function submit({ Job, Replaces }: Check): Promise<void> {
    const expected = Replaces ?? { ID: undefined, Version: 0 };
    const startedAt = currentUrl.value;
    setBusy(true);
    setFailure(undefined);
    try {
      const reply = await postJob<SubmitReply>("jobs", draft.text, await copiesOf(draft.files), {
        query: { expected_version: String(expected.Version), expected_job_id: expected.ID },
        headers: { "Idempotency-Key": draft.revision },
      });
      discardDraft(draft);
      if (currentUrl.value === startedAt) goTo(jobPath(reply.JobID), reply.Warnings);
    } catch (error) {
      const problem = toApiError(error);
      let { revision } = draft;
      if (problem.body.Code === "ResourceInUse") {
        // The new revision is checked again, and that check shows the conflict.
        const outdated = basedOn(drafts.value.current ?? draft, Job, expected);
        saveDraft(outdated);
        revision = outdated.revision;
      }
      setFailure({ revision, problem });
    }
    setBusy(false);
  }

  const problem = failure?.revision === draft.revision ? failure.problem : undefined;
  return { submit, isBusy, problem };
}
