const RETRY_MS = 2000;

/**
 * Calls `read` until it returns true, and returns a function that stops it. A browser allows only six
 * connections to a host, so a hidden tab closes its streams.
 */
export function keepReading(read: (signal: AbortSignal) => Promise<boolean>): () => void {
  let current = new AbortController();
  let isDone = false;
  const start = async (): Promise<void> => {
    current.abort();
    current = new AbortController();
    const { signal } = current;
    while (!isDone && !document.hidden && !signal.aborted) {
      if (await read(signal).catch(() => false)) isDone = true;
      else await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  };
  document.addEventListener("visibilitychange", start);
  void start();
  return () => {
    document.removeEventListener("visibilitychange", start);
    current.abort();
  };
}
