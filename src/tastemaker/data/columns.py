"""Which column plays which role."""

import re
from collections.abc import Sequence

from tastemaker.errors import UserError, did_you_mean

# Likeliest first, spelt as `plain` would. An id comes before a bare noun, which may hold a name.
_USUAL = {
    "user": "userid uid customerid visitorid viewerid memberid clientid accountid buyerid shopperid "
    "distinctid userpseudoid 用户id 用户编号 客户id 客户编号 会员id 观众id "
    "user customer visitor viewer member username 用户 客户",
    "item": "itemid productid movieid videoid streamerid anchorid articleid bookid songid trackid goodsid "
    "skuid contentid gameid postid roomid sku stockcode productcode itemcode asin isbn iid "
    "商品id 商品编号 物品id 产品id 产品编号 主播id 视频id "
    "item product movie video streamer article 商品 物品 主播",
    "time": "timestamp eventtime eventtimestamp ts datetime time timems timestampms unixtime occurredat "
    "createdat eventdate invoicedate orderdate date 时间戳 时间 行为时间 事件时间 创建时间 日期 day dt",
    "action": "action actiontype eventtype eventname event behavior behaviour behaviortype behaviourtype "
    "interactiontype feedbacktype 行为 行为类型 动作 事件 事件类型 操作",
    "event_id": "eventid 事件id",
    "title": "title producttitle itemtitle productname itemname name description 标题 商品名称 名称 商品名",
    "categories": "categories category genres genre categoryname categorycode categoryid 分类 类别 类目 品类",
    "tags": "tags tag keywords labels 标签",
    "price": "price unitprice 价格 单价",
    "available": "available isavailable availability instock onair islive active isactive stock "
    "有货 上架 库存",
    "created": "created createdat createtime publishedat releasedate dateadded 创建时间 上架时间",
}
USUAL_NAMES = {role: names.split() for role, names in _USUAL.items()}
FLAGS = ("user", "item", "time", "action")


def plain(name: str) -> str:
    """ "User ID", "userId" and "user_id" are one name."""
    return re.sub(r"[\W_]", "", name).casefold()


def is_usual(name: str) -> bool:
    return plain(name) == "id" or any(plain(name) in names for names in USUAL_NAMES.values())


def is_position(given: object) -> bool:
    return type(given) is int or (isinstance(given, str) and given.isdecimal())


def named(name: str, columns: Sequence[str]) -> str | None:
    """The column that a user means by `name`, preferring the exact spelling."""
    if name in columns:
        return name
    return next((column for column in columns if plain(column) == plain(name) != ""), None)


def usual(names: Sequence[str], columns: Sequence[str]) -> str | None:
    """The first of `names` that is a column, or else the last part of a nested one."""
    for spell in (plain, lambda column: plain(column.rpartition(".")[2])):
        spelt = {spell(column): column for column in reversed(columns)}
        if found := next((spelt[name] for name in names if name in spelt), None):
            return found
    return None


def how_to_set(section: str, role: str) -> str:
    return f"--{role} COLUMN" if section == "source" and role in FLAGS else f"--set {section}.{role}=COLUMN"


def find_column(
    role: str, given: int | str | None, columns: Sequence[str], table: str, section: str
) -> str | None:
    """The column that a setting names or, if it is unset, the one with a usual name."""
    if given is False:
        return None
    if given is None:
        return usual(USUAL_NAMES[role], columns)
    if found := isinstance(given, str) and named(given, columns):
        return found
    if not is_position(given):
        hint = did_you_mean(str(given), columns)
        raise UserError(f"{table} has no column '{given}' ({section}.{role}). {hint}")
    if not 1 <= int(given) <= len(columns):
        raise UserError(f"{section}.{role} is column {given}, but {table} has columns 1 to {len(columns)}.")
    return columns[int(given) - 1]


def missing_column(role: str, columns: Sequence[str], table: str, section: str) -> UserError:
    listed = ", ".join(repr(column[:40]) for column in columns[:30])
    advice = f"Name it with {how_to_set(section, role)}; in a file with no header, give its position from 1."
    if len(columns) == 1:
        advice = f"If its columns ran together, set {section}.separator. {advice}"
    return UserError(f"Which column of {table} holds the {role}? It has: {listed}.\n{advice}")
