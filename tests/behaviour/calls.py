"""A conversation's calls through a session of either kind."""


async def call(session, talk, **fields):
    return talk.accept(await session.prepare(talk.request(**fields)))


async def work(session, talk, rounds):
    for _ in range(rounds):
        await call(session, talk)
        talk.step()
    return await call(session, talk)
