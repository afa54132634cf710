"""One invocation: it joins the planner, the engine, the store and the report for one spec or several."""
