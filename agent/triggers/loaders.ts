/** Loads the parts that only some jobs need. Each takes real time only once, so a simulation can replay. */
export const loaders = {
  streams: once(() => import("../streams/streams.ts")),
  cron: once(() => import("./cron-trigger.ts")),
  updateWindow: once(() => import("../../core/model/update-window.ts")),
  files: once(() => import("../files/follow-files.ts")),
  handlers: once(() => import("./handlers/run-handler.ts")),
};

function once<T>(load: () => Promise<T>): () => Promise<T> {
  let loading: Promise<T> | undefined;
  return () => {
    loading ??= load();
    return loading;
  };
}
