// Requests to the server. Paths are relative, so the app can be mounted anywhere.

const KEY = `mwr-key ${location.pathname}`;

let key = kept(() => sessionStorage.getItem(KEY)) ?? "";

// A browser can block storage. The key then lasts until the page is loaded again.
function kept(use) {
  try {
    return use();
  } catch {
    return null;
  }
}

export function useKey(value) {
  key = value;
  kept(() => sessionStorage.setItem(KEY, key));
}

export const hasKey = () => Boolean(key);

// `cause` is an HTTP status, or a word for what happened before any reply.
export const failure = (cause, message) => new Error(message, { cause });

function headers() {
  // A header holds bytes, so the key goes as UTF-8, as it does from a terminal.
  const bytes = new TextEncoder().encode(key);
  return bytes.length ? { Authorization: `Bearer ${String.fromCharCode(...bytes)}` } : {};
}

// The whole reply, whatever its status. `signal` gives it up.
export async function send(path, { body, signal, seconds = 15 } = {}) {
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(), 1000 * seconds);
  try {
    const reply = await fetch(path, {
      method: body ? "POST" : "GET",
      body,
      headers: headers(),
      signal: AbortSignal.any([late.signal, signal ?? late.signal]),
    });
    return { ok: reply.ok, status: reply.status, model: reply.headers.get("MWR-Model"), blob: await reply.blob() };
  } catch {
    signal?.throwIfAborted();
    if (late.signal.aborted) throw failure("late", `the server did not answer within ${seconds} seconds`);
    throw failure("down", "the server cannot be reached");
  } finally {
    clearTimeout(timer);
  }
}

export async function contentOf(reply) {
  // A proxy's own errors are not JSON.
  const content = await new Response(reply.blob).json().catch(() => null);
  if (reply.ok && content) return content;
  throw failure(reply.status, content?.detail ?? `the server answered with status ${reply.status}`);
}
