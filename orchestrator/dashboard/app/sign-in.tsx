import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { CallerView } from "../../../core/api/replies/index.ts";
import { Pending, Problem } from "./parts/notice.tsx";
import { call } from "./state/api.ts";
import { ApiError, toApiError } from "./state/api-error.ts";
import { useCell } from "./state/cell.ts";
import { authError, caller, signIn, token } from "./state/session.ts";
import { keepReading } from "./state/streams.ts";

/** Identifies the caller, and asks for a token only if the API requires one. */
export function SignIn(): JSX.Element {
  const [needsToken, setNeedsToken] = useState(false);
  const [problem, setProblem] = useState<ApiError>();

  // A remembered sign-in in another tab gives this tab its token too.
  const stored = useCell(token);

  useEffect(
    () =>
      keepReading(async (signal) => {
        try {
          caller.set(await call<CallerView>("caller", { signal }));
          return true;
        } catch (error) {
          if (signal.aborted) return false;
          const apiError = toApiError(error);
          const isFinal = !apiError.body.Retryable;
          setNeedsToken(isFinal);
          // The API's hint is for the command line, and the form says where a token comes from.
          const reason = authError.value && new ApiError({ Message: authError.value.message });
          setProblem(isFinal ? reason : apiError);
          return isFinal;
        }
      }),
    [stored],
  );

  async function tryToken(fields: FormData): Promise<void> {
    const text = String(fields.get("token")).replace(/^\s*Bearer |\s/gi, "");
    try {
      if (!/^[!-~]+$/.test(text))
        throw new ApiError({ Message: "That is not a token", Hint: "It starts with `dunlin_`." });
      const who = await call<CallerView>("caller", {
        headers: { Authorization: `Bearer ${text}` },
      });
      signIn(text, { remembers: fields.has("remember") });
      caller.set(who);
    } catch (error) {
      setProblem(toApiError(error));
    }
  }

  if (!needsToken)
    return (
      <main>
        <Pending problem={problem} />
      </main>
    );
  return (
    <main class="sign-in">
      <form
        class="card stack"
        onSubmit={(event) => {
          event.preventDefault();
          void tryToken(new FormData(event.currentTarget));
        }}
      >
        <img src="/assets/icon.svg" alt="" width="44" height="44" />
        <h1>Sign in to Dunlin</h1>
        <label class="field">
          API token
          <input
            ref={focus}
            name="token"
            type="password"
            placeholder="dunlin_…"
            autocomplete="off"
            required
          />
        </label>
        <label class="row">
          <input name="remember" type="checkbox" />
          Stay signed in on this browser
        </label>
        <Problem of={problem} />
        <button type="submit" class="primary">
          Sign in
        </button>
        <p class="muted">
          An admin makes one with <code>dunlin token create</code>.
        </p>
      </form>
    </main>
  );
}

function focus(input: HTMLInputElement | null): void {
  input?.focus();
}
