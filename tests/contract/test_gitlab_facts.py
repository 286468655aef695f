"""Each fact about GitLab that mrbot relies on. See docs/architecture.md for a real server."""

from urllib.parse import quote

import pytest

from bot.errors import Forbidden, GitLabError, NotFound
from bot.limits import MB
from bot.setup import rehearsal
from bot.setup.made_up import SKIP_CI

A, B = "contract/a.json", "contract/deep/b.json"


def own_notes(conversation):
    return [note for note in conversation.notes() if not note.system]


def test_it_tells_its_version(server):
    assert server.project.connection.is_at_least((16, 11))


def test_the_tokens_role_is_among_all_members(server):
    assert server.project.role(server.project.connection.me.id) >= 30


def test_a_stranger_is_no_member(server):
    assert server.project.role(2**31 - 1) == 0


def test_a_former_path_reads_but_does_not_write(server):
    if not server.former_path:
        pytest.skip("Set MRBOT_LIVE_FORMER_PATH to a path that the project once had.")
    former = quote(server.former_path, safe="")
    assert server.request("GET", "", former).json()["id"] == server.project.id
    assert server.request("POST", "/uploads", former).status_code == 405


def test_blobs_gives_folders_too_and_leaves_out_only_what_is_missing(server, scratch):
    blobs = server.project.repository._blobs(scratch.head.sha, ["contract", A, "no"], "rawTextBlob")
    assert {blob.entry.path: (blob.entry.is_folder, text) for blob, text in blobs} == {
        "contract": (True, ""),
        A: (False, "3"),
    }


def test_bytes_that_are_no_text_come_back_whole(server, scratch):
    commit = scratch.push({B: b"\xff\xfe1\x00"})
    assert server.project.repository.files(commit.sha, [A, B])[B].data == b"\xff\xfe1\x00"


def test_a_missing_file_is_told_from_a_missing_commit(server, scratch):
    repository = server.project.repository
    assert repository.read(scratch.head.sha, "contract/none", MB) is None
    with pytest.raises(NotFound):
        repository.read("1" * 40, A, MB)


def test_a_file_is_read_at_a_full_ref(server, scratch):
    assert server.project.repository.read(f"refs/heads/{scratch.source}", A, MB) == b"3"


def test_a_missing_folder_is_empty(server, scratch):
    assert server.project.repository.entries(scratch.head.sha, "contract/none") == []


def test_a_folders_id_changes_with_a_file_deep_inside(server, scratch):
    commit = scratch.push({B: b"4", "contract/new.json": b"5"})
    difference = server.project.repository.difference(scratch.head.sha, commit.sha)
    assert difference == ({"contract/new.json"}, set(), {B})


def test_a_long_list_is_paged_to_its_end(server, scratch):
    paths = {f"contract/many/{number}": b"x" for number in range(105)}
    commit = scratch.push(paths)
    entries = server.project.repository.entries(commit.sha, "contract/many")
    assert {entry.path for entry in entries if not entry.is_folder} == paths.keys()


def test_the_merge_base_is_the_branch_point(server, scratch):
    assert (
        server.project.repository.merge_base(scratch.base.sha, scratch.head.sha) == scratch.base.sha
    )


def test_a_commit_is_refused_if_its_file_changed_since_the_given_head(server, scratch):
    with pytest.raises(GitLabError) as refusal:
        server.project.repository.create_commit(
            scratch.source, scratch.base.sha, SKIP_CI, {A: b"9"}, ()
        )
    assert refusal.value.status == 400


def test_a_commit_lands_on_a_newer_head_if_only_other_files_changed(server, scratch):
    repository = server.project.repository
    commit = repository.create_commit(scratch.source, scratch.base.sha, SKIP_CI, {B: b"9"}, ())
    assert commit.parents == (scratch.head.sha,)


def test_creating_a_file_that_exists_is_refused(server, scratch):
    with pytest.raises(GitLabError) as refusal:
        server.project.repository.create_commit(
            scratch.source, scratch.head.sha, SKIP_CI, {A: b"9"}, {A}
        )
    assert refusal.value.status == 400


def test_making_a_branch_that_exists_is_refused(server, scratch):
    with pytest.raises(GitLabError) as refusal:
        server.project.repository.create_commit(
            scratch.source, scratch.base.sha, SKIP_CI, {B: b"9"}, (), new_branch=True
        )
    assert refusal.value.status == 400


def test_a_branchs_commits_come_newest_first_with_their_messages(server, scratch):
    commits = server.project.repository.recent_commits(f"refs/heads/{scratch.source}", 2)
    assert [commit.sha for commit in commits] == [scratch.head.sha, scratch.base.sha]
    assert SKIP_CI in commits[0].message


def test_a_paths_commits_are_those_that_changed_it_with_their_dates(server, scratch):
    commits_of = server.project.repository.commits_of
    newer, older = commits_of(scratch.head.sha, A, 5)
    assert (newer.sha, older.sha) == (scratch.head.sha, scratch.base.sha)
    assert newer.date >= older.date
    assert commits_of(scratch.head.sha, A, 1) == [newer]
    assert commits_of(scratch.head.sha, "contract/deep/b.json", 5) == [older]
    assert commits_of(scratch.head.sha, "contract/none.json", 5) == []


def test_a_deleted_branch_has_no_commits(server, scratch):
    server.project.repository.delete_branch(scratch.source)
    assert server.project.repository.recent_commits(f"refs/heads/{scratch.source}") == []


def test_diffs_come_30_a_page(server, mr):
    path = f"/merge_requests/{mr.iid}/diffs"
    diffs = server.eventually(lambda: server.request("GET", path, params={"per_page": 30}).json())
    assert [(diff["old_path"], diff["new_path"]) for diff in diffs] == [(A, A)]


def test_a_second_merge_request_for_the_same_branches_is_refused(scratch, mr):
    with pytest.raises(GitLabError) as refusal:
        scratch.open()
    assert refusal.value.status == 409


def test_a_note_keeps_a_marker_and_the_command_but_loses_carriage_returns(conversation):
    conversation.post("<!-- mrbot:test a=1 -->\r\n\r\n/refresh-golden --all \n")
    [note] = own_notes(conversation)
    assert note.body == "<!-- mrbot:test a=1 -->\n\n/refresh-golden --all"


def test_a_lone_comment_cannot_be_resolved(conversation):
    conversation.post("Alone")
    [note] = own_notes(conversation)
    assert not note.unresolved
    with pytest.raises(Forbidden):
        conversation.resolve(note.thread)


def test_a_reply_makes_an_unresolved_thread_which_can_be_resolved(conversation):
    conversation.post("Question")
    thread = own_notes(conversation)[0].thread
    conversation.post("Answer", thread)
    assert [note.unresolved for note in own_notes(conversation)] == [True, True]
    conversation.resolve(thread)
    assert [note.unresolved for note in own_notes(conversation)] == [False, False]


def test_the_same_emoji_is_refused_the_second_time(conversation):
    conversation.post("Seen")
    [note] = own_notes(conversation)
    conversation.react(note, "eyes")
    with pytest.raises(NotFound):
        conversation.react(note, "eyes")


def test_an_upload_keeps_its_name_in_its_link(server):
    assert server.project.upload("plot-0a1b.png", b"\x89PNG").endswith("/plot-0a1b.png")


def test_a_child_has_its_parents_commit_and_ref(server, pipeline):
    children = server.project.descendants(pipeline)
    assert {(child.sha, child.ref) for child in children} == {(pipeline.sha, pipeline.ref)}


def test_the_plain_list_hides_children(server, pipeline):
    listed = server.project.pipelines(sha=pipeline.sha, ref=pipeline.ref)
    assert {each.is_child for each in listed} == {False}


def test_children_are_found_on_every_version(server, pipeline):
    assert set(server.project.descendants(pipeline)) <= set(
        server.project.children_updated([pipeline], 0)
    )


def test_an_archive_is_listed_with_its_size_and_read_by_range(server, pipeline):
    job = next(job for job in server.project.jobs(pipeline) if job.archive_size)
    with server.project.archive(job) as archive:
        assert archive.names
        assert archive.by_range


def test_a_token_describes_itself(server):
    assert "api" in server.project.connection.token().scopes


def test_a_new_merge_request_has_a_head_and_a_base_at_once(server, scratch, mr):
    assert mr.sha == scratch.head.sha
    assert server.project.merge_requests.base_of(mr, mr.sha) == scratch.base.sha


def test_a_status_can_go_from_success_back_to_pending_but_not_repeat_that(
    server, changeable_pipeline
):
    def set_to(state):
        server.project.set_status(
            changeable_pipeline, "mrbot/test", state, "", changeable_pipeline.url
        )
        return server.project.status(changeable_pipeline, "mrbot/test")

    assert [set_to("success"), set_to("pending")] == ["success", "pending"]
    with pytest.raises(GitLabError) as refusal:
        set_to("pending")
    assert set_to("success") == "success"
    assert refusal.value.status == 400


def test_a_retry_is_a_new_job_and_the_old_one_is_still_listed(server, changeable_pipeline):
    job = next(job for job in server.project.jobs(changeable_pipeline) if job.has_result)
    server.project.retry(job)
    [retry] = [other for other in server.project.jobs(changeable_pipeline) if other.key == job.key]
    assert retry.earlier[-1].id == job.id


def test_an_issue_is_found_by_its_author_and_its_label_and_keeps_its_marker(server):
    issues, text = server.project.issues, "<!-- mrbot:contract -->\n\nA test of mrbot's."
    made = issues.create("mrbot's contract test", text, "mrbot-contract")
    issues.close(made.iid, f"{text} It is over.")
    for filters in ({"author_id": server.project.connection.me.id}, {"labels": "mrbot-contract"}):
        [listed] = [issue for issue in issues.newest(**filters) if issue.iid == made.iid]
        assert (listed.is_open, listed.description) == (False, f"{text} It is over.")


def test_a_project_tells_whether_it_has_issues(server):
    assert server.project.look_up()["issues_enabled"] is True


def test_a_range_of_commits_leaves_out_its_start(server, scratch):
    between = server.project.repository.recent_commits(f"{scratch.base.sha}..{scratch.head.sha}")
    assert [commit.sha for commit in between] == [scratch.head.sha]


def test_a_commits_merge_requests_include_open_ones(server, scratch, mr):
    path = f"/repository/commits/{scratch.head.sha}/merge_requests"
    listed = server.eventually(lambda: server.request("GET", path).json())
    assert [each["iid"] for each in listed] == [mr.iid]
    assert server.project.merge_requests.that_merged(scratch.head.sha, scratch.target) == []


def test_a_branchs_merge_requests_include_closed_ones(server, scratch, mr):
    server.project.merge_requests.close(mr.iid)
    listed = server.project.merge_requests.from_branch(scratch.source)
    assert [(each.iid, each.state) for each in listed] == [(mr.iid, "closed")]


def test_pipelines_are_filtered_by_their_source(server, pipeline):
    source = server.request("GET", f"/pipelines/{pipeline.id}").json()["source"]
    other = "push" if source == "schedule" else "schedule"
    same_commit = {"sha": pipeline.sha, "ref": pipeline.ref}
    assert pipeline.id in {p.id for p in server.project.pipelines(source=source, **same_commit)}
    assert pipeline.id not in {p.id for p in server.project.pipelines(source=other, **same_commit)}


def test_pipelines_can_be_ordered_by_their_last_change(server, pipeline):
    times = [each.updated_ms for each in server.project.pipelines(20, order_by="updated_at")]
    assert times and times == sorted(times, reverse=True)


def test_the_whole_loop(server):
    diagnoses = []
    rehearsal.rehearse(server.project, None, diagnoses.append)
    assert [diagnosis.text for diagnosis in diagnoses if diagnosis.exit_code] == []
    assert len(diagnoses) >= 9
