"""The words of a corpus: model-written lists by class, with the most frequent first, and a choice of them.

An entry is `english=japanese`. No noun starts with a vowel, so that "a" is the only indefinite article, and
no English word is in two classes, so that a sentence has one parse.

English verbs are `base`, `base/past` or `base/past/participle`. Japanese verbs are in dictionary form; `-る`
marks the vowel-stem conjugation, and words joined by `+` come between an embedded clause and its verb.
An unaccusative has two translations, the causative and then the intransitive.
"""

from dataclasses import dataclass
from functools import cache

from innerworks.core.errors import InputError

NOUNS = {
    "animate": """
        child=子供 friend=友達 girl=少女 boy=少年 teacher=教師 mother=母 father=父 dog=犬 cat=猫 student=学生
        doctor=医者 baby=赤ちゃん king=王 queen=女王 farmer=農家 horse=馬 guest=客 nurse=看護師 bird=鳥
        woman=女性 man=男性 driver=運転手 singer=歌手 writer=作家 lion=ライオン monkey=猿 rabbit=ウサギ
        soldier=兵士 lawyer=弁護士 patient=患者 professor=教授 manager=支配人 president=大統領 prince=王子
        princess=王女 baker=パン職人 chef=料理人 pilot=操縦士 sailor=船乗り captain=船長 dancer=踊り子
        painter=画家 poet=詩人 judge=裁判官 guard=警備員 neighbor=隣人 cousin=いとこ brother=兄 sister=姉
        grandmother=祖母 grandfather=祖父 daughter=娘 son=息子 husband=夫 wife=妻 nephew=甥 niece=姪 bear=熊
        tiger=虎 fox=キツネ wolf=狼 mouse=ネズミ pig=豚 cow=牛 sheep=羊 goat=ヤギ duck=アヒル chicken=ニワトリ
        frog=カエル turtle=亀 snake=蛇 deer=鹿 squirrel=リス panda=パンダ penguin=ペンギン dolphin=イルカ
        whale=クジラ giraffe=キリン zebra=シマウマ camel=ラクダ donkey=ロバ puppy=子犬 kitten=子猫
        parrot=オウム crow=カラス pigeon=鳩 swan=白鳥 butterfly=蝶 bee=蜂 spider=蜘蛛 scientist=科学者
        researcher=研究者 journalist=記者 photographer=写真家 musician=音楽家 pianist=ピアニスト
        composer=作曲家 director=監督 designer=デザイナー carpenter=大工 gardener=庭師 fisherman=漁師
        hunter=猟師 merchant=商人 banker=銀行家 clerk=店員 waiter=ウェイター barber=理容師 tailor=仕立屋
        dentist=歯科医 surgeon=外科医 pharmacist=薬剤師 librarian=司書 secretary=秘書 mayor=市長 governor=知事
        minister=大臣 diplomat=外交官 detective=探偵 thief=泥棒 prisoner=囚人 pirate=海賊 knight=騎士
        wizard=魔法使い witch=魔女 giant=巨人 monk=僧侶 priest=神父 tourist=観光客 passenger=乗客
        customer=顧客 visitor=訪問者 colleague=同僚 coach=コーチ referee=審判 champion=王者 firefighter=消防士
        mechanic=整備士 translator=翻訳家 magician=手品師 shepherd=羊飼い
    """,
    "thing": """
        book=本 cake=ケーキ ball=ボール hat=帽子 pen=ペン flower=花 letter=手紙 cookie=クッキー key=鍵
        toy=おもちゃ coin=硬貨 ring=指輪 doll=人形 newspaper=新聞 sandwich=サンドイッチ pencil=鉛筆
        banana=バナナ camera=カメラ mirror=鏡 knife=ナイフ spoon=スプーン fork=フォーク shirt=シャツ shoe=靴
        coat=コート map=地図 ticket=切符 photograph=写真 bell=鈴 candle=ろうそく clock=時計 lemon=レモン
        melon=メロン peach=桃 pear=梨 grape=ブドウ cherry=サクランボ strawberry=イチゴ tomato=トマト
        potato=ジャガイモ carrot=ニンジン cucumber=キュウリ pumpkin=カボチャ cabbage=キャベツ mushroom=キノコ
        bean=豆 chestnut=栗 peanut=落花生 donut=ドーナツ pie=パイ pizza=ピザ pancake=パンケーキ
        muffin=マフィン biscuit=ビスケット sausage=ソーセージ hamburger=ハンバーガー dumpling=餃子
        salad=サラダ pudding=プリン candy=飴 rose=バラ tulip=チューリップ lily=ユリ sunflower=ヒマワリ seed=種
        leaf=葉 branch=枝 feather=羽根 shell=貝殻 pebble=小石 pearl=真珠 diamond=ダイヤモンド jewel=宝石
        necklace=ネックレス bracelet=腕輪 crown=王冠 medal=メダル trophy=トロフィー ribbon=リボン
        button=ボタン needle=針 glove=手袋 sock=靴下 scarf=マフラー belt=ベルト jacket=上着 sweater=セーター
        dress=ドレス skirt=スカート necktie=ネクタイ helmet=ヘルメット mask=仮面 handkerchief=ハンカチ
        towel=タオル comb=櫛 brush=ブラシ toothbrush=歯ブラシ razor=カミソリ sponge=スポンジ broom=ほうき
        hammer=金づち nail=釘 screw=ネジ shovel=シャベル rope=ロープ chain=鎖 wire=針金 magnet=磁石
        battery=電池 lantern=提灯 flashlight=懐中電灯 radio=ラジオ telephone=電話 computer=コンピューター
        keyboard=キーボード calculator=電卓 telescope=望遠鏡 microscope=顕微鏡 compass=方位磁針
        thermometer=温度計 ruler=定規 crayon=クレヨン notebook=ノート diary=日記 dictionary=辞書 magazine=雑誌
        novel=小説 postcard=葉書 poster=ポスター calendar=カレンダー stamp=切手 receipt=領収書
        passport=パスポート document=書類 card=カード puzzle=パズル kite=凧 balloon=風船 robot=ロボット
        guitar=ギター violin=バイオリン flute=フルート trumpet=トランペット drum=太鼓 whistle=笛
        racket=ラケット sword=剣 shield=盾 spear=槍 flag=旗 brick=レンガ bone=骨 gift=贈り物 parcel=小包
        fan=扇子
    """,
    "container": """
        house=家 room=部屋 box=箱 garden=庭 car=車 bag=かばん kitchen=台所 basket=かご park=公園 forest=森
        school=学校 shop=店 cup=カップ bottle=瓶 bowl=ボウル bucket=バケツ drawer=引き出し cupboard=戸棚
        tent=テント cave=洞窟 castle=城 church=教会 temple=寺 library=図書館 museum=博物館 hospital=病院
        hotel=ホテル restaurant=レストラン factory=工場 warehouse=倉庫 garage=車庫 barn=納屋 hut=小屋
        classroom=教室 theater=劇場 village=村 pond=池 tunnel=トンネル cage=檻 nest=巣 barrel=樽 pot=鍋
        suitcase=スーツケース refrigerator=冷蔵庫 truck=トラック
    """,
    "surface": """
        table=テーブル bed=ベッド chair=椅子 stage=舞台 desk=机 floor=床 shelf=棚 roof=屋根 bench=ベンチ
        road=道路 bridge=橋 hill=丘 plate=皿 sofa=ソファ carpet=絨毯 rock=岩 boat=ボート tray=お盆 pillow=枕
        blanket=毛布 cushion=クッション mat=マット stool=腰掛け ladder=はしご balcony=バルコニー
        counter=カウンター platform=壇 lawn=芝生 log=丸太 raft=いかだ sled=そり cliff=崖 stump=切り株
    """,
    "landmark": """
        tree=木 door=ドア window=窓 wall=壁 river=川 lamp=ランプ gate=門 fence=柵 tower=塔 statue=彫像
        fountain=噴水 piano=ピアノ lake=湖 station=駅 pillar=柱 stove=コンロ fireplace=暖炉 bicycle=自転車
        television=テレビ mailbox=郵便受け signboard=看板 lighthouse=灯台 windmill=風車 waterfall=滝
        hedge=生け垣 curtain=カーテン monument=記念碑
    """,
    "name": """
        Emma=エマ Liam=リアム Olivia=オリビア Noah=ノア Sophia=ソフィア James=ジェームズ Mia=ミア
        Lucas=ルーカス Alice=アリス Henry=ヘンリー Grace=グレース Jack=ジャック Anna=アンナ David=デイビッド
        Laura=ローラ Peter=ピーター Mary=メアリー John=ジョン Sarah=サラ Thomas=トーマス Julia=ジュリア
        Daniel=ダニエル Emily=エミリー Michael=マイケル Lucy=ルーシー Paul=ポール Helen=ヘレン George=ジョージ
        Clara=クララ Robert=ロバート Nancy=ナンシー Oliver=オリバー Linda=リンダ William=ウィリアム
        Karen=カレン Edward=エドワード Susan=スーザン Charles=チャールズ Diana=ダイアナ Arthur=アーサー
        Maria=マリア Simon=サイモン Nora=ノラ Martin=マーティン Irene=アイリーン Oscar=オスカー Kate=ケイト
        Adam=アダム Jane=ジェーン Eric=エリック Lisa=リサ Kevin=ケビン Amy=エイミー Brian=ブライアン
        Hannah=ハンナ Steven=スティーブン Rachel=レイチェル Andrew=アンドリュー Monica=モニカ
        Philip=フィリップ Natalie=ナタリー Richard=リチャード Chloe=クロエ Samuel=サミュエル Ella=エラ
        Joseph=ジョセフ Victoria=ビクトリア Benjamin=ベンジャミン Charlotte=シャーロット Leo=レオ
        Isabella=イザベラ Victor=ビクター Rebecca=レベッカ Patrick=パトリック Jessica=ジェシカ Dennis=デニス
        Amanda=アマンダ Gary=ゲイリー Barbara=バーバラ Harry=ハリー Carol=キャロル Ian=イアン Dorothy=ドロシー
        Jason=ジェイソン Fiona=フィオナ Louis=ルイス Gloria=グロリア Nathan=ネイサン Judy=ジュディ
        Owen=オーウェン Margaret=マーガレット Roger=ロジャー Naomi=ナオミ Scott=スコット Paula=ポーラ
        Tony=トニー Sandra=サンドラ Walter=ウォルター Teresa=テレサ Felix=フェリックス
    """,
}

VERBS = {
    "unergative": """
        sleep/slept=眠る run/ran=走る laugh=笑う cry=泣く talk=話す walk=歩く dance=踊る swim/swam=泳ぐ
        smile=微笑む jump=跳ぶ work=働く play=遊ぶ shout=叫ぶ rest=休む pray=祈る nod/nodded=うなずく
        crawl=這う travel=旅行する
    """,
    "omissible": """
        eat/ate/eaten=食べ-る draw/drew/drawn=描く clean=掃除する cook=料理する wash=洗う study=研究する
        paint=塗る bake=焼く hunt=狩る attack=攻撃する watch=見守る count=数え-る pack=包む knit/knitted=編む
    """,
    "transitive": """
        find/found=見つけ-る see/saw/seen=見-る hold/held=持つ push=押す carry=運ぶ catch/caught=捕まえ-る
        kick=蹴る pull=引く choose/chose/chosen=選ぶ use=使う hide/hid/hidden=隠す lift=持ち上げ-る
        protect=守る praise=褒め-る buy/bought=買う steal/stole/stolen=盗む chase=追いかけ-る examine=調べ-る
        discover=発見する ignore=無視する bite/bit/bitten=噛む hug/hugged=抱きしめ-る wipe=拭く polish=磨く
        bury=埋め-る slap/slapped=叩く inspect=検査する replace=交換する
    """,
    "unaccusative": """
        break/broke/broken=壊す,壊れ-る change=変え-る,変わる freeze/froze/frozen=凍らせ-る,凍る
        roll=転がす,転がる burn=燃やす,燃え-る move=動かす,動く grow/grew/grown=育て-る,育つ
        drop/dropped=落とす,落ち-る melt=溶かす,溶け-る sink/sank/sunk=沈め-る,沈む dry=乾かす,乾く
        shake/shook/shaken=揺らす,揺れ-る bend/bent=曲げ-る,曲がる spin/spun=回す,回る
        stop/stopped=止め-る,止まる float=浮かべ-る,浮かぶ shrink/shrank/shrunk=縮め-る,縮む tilt=傾け-る,傾く
    """,
    "dative": """
        give/gave/given=与え-る send/sent=送る hand=手渡す sell/sold=売る lend/lent=貸す offer=提供する
        show/showed/shown=見せ-る pass=渡す bring/brought=届け-る mail=郵送する throw/threw/thrown=投げ-る
        award=授与する forward=転送する serve=出す toss=放る grant=授け-る ship/shipped=発送する
        assign=割り当て-る lease=賃貸する bequeath=遺贈する
    """,
    "saying": """
        say/said=と+言う think/thought=と+思う believe=と+信じ-る notice=こと+に+気づく hear/heard=と+聞く
        learn=こと+を+知る claim=と+主張する forget/forgot=こと+を+忘れ-る explain=と+説明する
        admit/admitted=こと+を+認め-る prove=こと+を+証明する report=と+報告する imagine=と+想像する
    """,
    "control": """
        want=こと+を+望む need=必要+が+ある intend=つもり+で+い-る try=こと+を+試み-る
        plan/planned=こと+を+計画する decide=こと+に+決め-る hope=こと+を+願う refuse=こと+を+拒む
        agree=こと+に+同意する
    """,
}


CLASSES = {name: text.split() for name, text in (NOUNS | VERBS).items()}
FEWEST_PER_CLASS = 2
SMALLEST = FEWEST_PER_CLASS * len(CLASSES)
LARGEST = sum(map(len, CLASSES.values()))


@dataclass(frozen=True)
class Verb:
    """A verb's English forms and its translations."""

    base: str
    past: str
    participle: str
    japanese: str
    japanese_intransitive: str
    """Differs from `japanese` for unaccusatives, which Japanese expresses by a pair of verbs."""


@dataclass(frozen=True)
class Lexicon:
    """Words by class, the most frequent first."""

    nouns: dict[str, tuple[str, ...]]
    verbs: dict[str, tuple[Verb, ...]]


def _verb(entry: str) -> Verb:
    english, japanese = entry.split("=")
    base, *irregular = english.split("/")
    forms = irregular or [_regular_past(base)]
    translations = japanese.split(",")
    return Verb(base, forms[0], forms[-1], translations[0], translations[-1])


def _regular_past(base: str) -> str:
    if base.endswith("y") and base[-2] not in "aeiou":
        return base[:-1] + "ied"
    return base.removesuffix("e") + "ed"


JAPANESE_NOUNS = dict(entry.split("=") for name in NOUNS for entry in CLASSES[name])
VERB_OF_FORM = {
    form: verb
    for name in VERBS
    for verb in map(_verb, CLASSES[name])
    for form in (verb.base, verb.past, verb.participle)
}


@cache
def choose_lexicon(size: int | None = None) -> Lexicon:
    """Choose the `size` most frequent nouns, names and verbs, or all of them.

    Every class keeps two words, so that every construction survives, and the rest are shared out in
    proportion to the full classes. A smaller lexicon is part of every larger one.
    """
    size = LARGEST if size is None else size
    if not SMALLEST <= size <= LARGEST:
        raise InputError(f"The lexicon size must be from {SMALLEST} to {LARGEST} words, not {size}.")
    # Rank all words by how far down their class they stand. Each class's first two are at 0 or below.
    ranked = sorted(
        ((rank + 1 - FEWEST_PER_CLASS) / (len(entries) - FEWEST_PER_CLASS), name)
        for name, entries in CLASSES.items()
        for rank in range(len(entries))
    )
    chosen = [name for _, name in ranked[:size]]
    kept = {name: entries[: chosen.count(name)] for name, entries in CLASSES.items()}
    return Lexicon(
        nouns={name: tuple(entry.split("=")[0] for entry in kept[name]) for name in NOUNS},
        verbs={name: tuple(map(_verb, kept[name])) for name in VERBS},
    )
