"""The code blocks that are not typed in with the rest of their page. Every other block is."""

from dataclasses import dataclass

from support.manual import Block, blocks


@dataclass(frozen=True)
class Elsewhere:
    heading: str
    index: int
    """Among the blocks under that heading."""
    lines: int
    """So that a command cannot be added unnoticed."""
    test: str
    """The test that takes the block from the page, and runs it."""
    missing: str | None = None
    """What that test cannot run, and why. The suite prints it as a skip."""


OWN = "docs/test_pages.py::"
README = "docs/test_readme.py::"
AGENTS = "recipes/test_real_agents.py::"
SANDBOXED = "recipes/test_sandboxed_agents.py::"
SHELL = "recipes/test_shell_recipes.py::"
PODMAN = "sandboxes/test_podman.py::"
RUNC = "recipes/test_runc.py::"

NO_DOCKER = "Docker Engine needs a daemon with cgroups and a network of its own; podman runs it"
NO_KUBERNETES = "there is no Kubernetes cluster; runc runs its command"
NO_COMPOSE = "Compose needs Docker Engine; a script notes the calls"
NO_GITHUB = "there is no GitHub runner; bash runs the step"
NO_SECOND_BUILD = "`cargo run` would compile for minutes; the built binary is given its arguments"
NO_MANAGER = "{} is not among the tests' packages; a shell calls the hook"

PRE_REMOVE = f"{SHELL}test_a_pre_remove_hook_ends_the_jobs_of_that_worktree"
SECOND_EXEC = "test_a_second_exec_proves_that_the_first_has_ended"

ELSEWHERE = [
    Elsewhere("Install", 0, 2, f"{README}test_the_install"),
    Elsewhere("Install", 1, 2, f"{README}test_the_commands_for_contributors", NO_SECOND_BUILD),
    Elsewhere("If you build a sandbox", 0, 3, f"{README}test_the_dockerfile_is_the_one_that_podman_runs", NO_DOCKER),
    Elsewhere("A whole agent", 0, 2, f"{AGENTS}test_a_whole_agent"),
    Elsewhere("An MCP server", 0, 4, f"{AGENTS}test_an_mcp_server_is_used_and_ended"),
    Elsewhere("An MCP server", 1, 3, f"{AGENTS}test_an_mcp_server_is_used_and_ended"),
    Elsewhere("With the agent's sandbox on", 0, 1, f"{SANDBOXED}test_a_start_in_claude_codes_sandbox_names_what_works"),
    Elsewhere(
        "With the agent's sandbox on", 1, 6, f"{SANDBOXED}test_codexs_commands_reach_a_server_that_the_mcp_tool_started"
    ),
    Elsewhere("Worktree managers", 0, 2, PRE_REMOVE, NO_MANAGER.format("worktrunk")),
    Elsewhere("Worktree managers", 1, 1, PRE_REMOVE, NO_MANAGER.format("gtr")),
    Elsewhere("Worktree managers", 2, 6, f"{AGENTS}test_worktree_hooks"),
    Elsewhere("tmux", 0, 1, f"{OWN}test_claude_codes_tmux_is_spared"),
    Elsewhere("Shared build daemons", 0, 6, "recipes/test_build_daemons.py::test_gradle_as_a_job_serves_other_jobs"),
    Elsewhere("Docker Compose", 0, 1, f"{SHELL}test_compose_is_taken_down", NO_COMPOSE),
    Elsewhere("Docker and Kubernetes", 0, 3, f"{PODMAN}test_the_recipes_own_command_is_stopped_by_term", NO_DOCKER),
    Elsewhere("Docker and Kubernetes", 1, 6, f"{RUNC}{SECOND_EXEC}", NO_KUBERNETES),
    Elsewhere("Docker and Kubernetes", 2, 2, f"{PODMAN}{SECOND_EXEC}", NO_DOCKER),
    Elsewhere("Docker and Kubernetes", 3, 2, f"{RUNC}{SECOND_EXEC}", NO_KUBERNETES),
    Elsewhere("Run jobs from outside", 0, 5, f"{OWN}test_jobs_in_a_container"),
    Elsewhere("Run jobs from outside", 1, 2, f"{OWN}test_jobs_in_a_container", NO_DOCKER),
    Elsewhere("A Go host", 0, 5, "recipes/test_go_host.py::test_the_recipe_is_from_the_example"),
    Elsewhere("Rollouts on Ray", 0, 19, "examples/test_ray_example.py::test_the_recipe_is_the_example"),
    Elsewhere("A CI step", 0, 1, f"{OWN}test_the_ci_step_with_npm", NO_GITHUB),
]


def placed(page: str) -> dict[tuple[str, int], Block]:
    """A page's blocks, by heading and index."""
    found: dict[tuple[str, int], Block] = {}
    for block in blocks(page):
        found[block.heading, sum(heading == block.heading for heading, _ in found)] = block
    return found


def typed(page: str) -> list[Block]:
    listed = {(entry.heading, entry.index) for entry in ELSEWHERE}
    return [block for place, block in placed(page).items() if place not in listed]
