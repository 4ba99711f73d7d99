"""From the caller's arguments to a `Result`: line up, plan, rank block by block, average."""
