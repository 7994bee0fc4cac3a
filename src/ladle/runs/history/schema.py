"""The history's tables, in the SQL that SQLite and PostgreSQL share. Times are Unix times by the database's clock.

A new history gets the tables of version 1 and then every migration. Never change one that has been released: add one.
"""

STATEMENTS = """
create table runs (
    seq {serial},
    id text not null unique,
    flow_name text,
    flow text not null,
    origin text not null,
    state text not null,
    wanted text,            -- the state that someone asked a running run to take
    reason text,
    created double precision not null,
    ended double precision,
    announce integer not null,  -- whether a process that handled it had an alert channel
    queue text,             -- null for a run in the foreground
    lane text,              -- the runs of one lane go one at a time, oldest first
    turn integer not null default 0,
    due double precision not null,
    upload text,
    upload_sha256 text,
    idempotency_key text,
    files integer,
    loaded_bytes bigint,    -- null unless it loaded something
    summary text
);
create index runs_by_flow on runs (flow_name, seq);
create index runs_by_state on runs (state, seq);
create index runs_by_lane on runs (lane, state, seq) where lane is not null;
create index runs_by_upload on runs (upload) where upload is not null;
create unique index runs_by_key on runs (flow_name, idempotency_key) where idempotency_key is not null;
create table attempts (
    run text not null references runs (id) on delete cascade,
    number integer not null,
    process text not null,
    child text,
    started double precision not null,
    beat double precision not null,
    ended double precision,
    outcome text,
    reason text,
    error text,
    progress text,
    notice text,
    memory bigint not null default 0,
    peak_memory bigint not null default 0,
    samples text not null default '[]',
    primary key (run, number)
);
create index attempts_open on attempts (beat) where ended is null;
create table workers (
    id text primary key,
    process text not null,
    queues text not null,
    beat double precision not null
);
create table schedules (
    flow_name text not null,
    kind text not null,
    file text not null,
    flow text not null,
    due double precision not null,
    primary key (flow_name, kind)
);
create table watched (
    flow_name text not null,
    name text not null,
    stamp text not null,
    since double precision not null,
    submitted integer not null default 0,
    primary key (flow_name, name)
);
create table outbox (
    seq {serial},
    id text not null unique,  -- says what it is about, so that nothing is announced twice
    kind text not null,
    subject text not null,
    flow text not null,
    title text not null,
    body text not null,
    created double precision not null,
    due double precision,   -- null once it is sent or given up
    tries integer not null default 0,
    reached text not null default '',
    problem text,
    sent double precision
);
create index outbox_due on outbox (due) where due is not null;
create index outbox_by_subject on outbox (subject, sent);
create table version (version integer not null)
"""

# A reason becomes the JSON of its parts. Version 1 did not mark values, so all of an error's text counts as one.
# A run's outcome is read from its summary's text, which one database's JSON functions may refuse.
# The new name also stops a process of version 1 that is still connected: it connects anew, and is told to upgrade.
_TO_VERSION_2 = """
alter table runs rename column reason to message;
alter table attempts rename column reason to message;
update runs set message = case when exists (select 1 from attempts where run = runs.id and outcome = 'failed')
    then '[["value", ' || {json_quote}(message) || ']]' else '[' || {json_quote}(message) || ']' end
    where message is not null;
update attempts set message = case when outcome = 'failed'
    then '[["value", ' || {json_quote}(message) || ']]' else '[' || {json_quote}(message) || ']' end
    where message is not null;
update attempts set notice = null where ended is null;
alter table runs add column passed_over text;
alter table runs add column undo text;
alter table runs add column settled integer;
create index runs_passed_over on runs (flow_name) where passed_over is not null;
alter table runs add column sender text;
alter table runs add column outcome text;
alter table runs add column largest_file bigint;
alter table runs add column fewest_rows bigint;
update runs set outcome = case
    when loaded_bytes is null and summary like '%"outcome": "skipped"%' then 'skipped'
    when loaded_bytes is null and summary like '%"outcome": "already loaded"%' then 'already loaded'
    when loaded_bytes is null then 'nothing to load'
    when replace(summary, '"written": 0,', '') not like '%"written": %'
        and replace(summary, '"rejected": 0,', '') like '%"rejected": %' then 'all rejected'
    when summary like '%"outcome": "skipped"%' then 'succeeded with skipped files'
    when replace(summary, '"rejected": 0,', '') like '%"rejected": %' then 'succeeded with rejects'
    when exists (select 1 from attempts where run = runs.id and outcome in ('killed', 'lost'))
        then 'succeeded after kills'
    else 'succeeded' end
    where state = 'succeeded';
update runs set largest_file = loaded_bytes where summary not like '%"outcome": "loaded"%"outcome": "loaded"%';
create index runs_by_outcome on runs (outcome, seq) where outcome is not null;
create index runs_by_time on runs (created);
create index runs_by_end on runs (flow_name, ended);
create table sessions (id text primary key, sender text not null, created double precision not null)
"""

MIGRATIONS = {2: _TO_VERSION_2}
VERSION = max(MIGRATIONS)


def upgrade_from(version: int, json_quote: str) -> list[str]:
    """Return the statements that bring the tables up to date. They belong in one transaction."""
    scripts = [MIGRATIONS[step].format(json_quote=json_quote) for step in range(version + 1, VERSION + 1)]
    statements = [statement.strip() for script in scripts for statement in script.split(";")]
    return [*statements, f"update version set version = {VERSION}"]
