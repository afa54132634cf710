// Fetches the page again, and replaces the parts that differ, so that the reader keeps their place.
async function refresh() {
  let isReachable = false;
  try {
    const response = await fetch(location.pathname);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const part of fresh.querySelectorAll("main > section")) {
      const shown = document.getElementById(part.id);
      if (shown.innerHTML !== part.innerHTML) shown.replaceWith(part);
    }
    isReachable = response.ok;
  } catch {
    // The page says so, and tries again.
  }
  document.getElementById("stale").hidden = isReachable;
  setTimeout(refresh, 1000);
}
setTimeout(refresh, 1000);
