"""Measures the literal checker on model-labelled edits. docs/checks.md has the first result.

Run as `python -m support.held_out_edits` in tests/. Once a rule is changed to suit one of these
edits, the figure is no longer held out: write new ones.
"""

import tempfile
from pathlib import Path

import liftcheck
from support.project import Project

# Edits are parted by "====", and an original from its reply by "---->".
EDITS = {
    ("revise", "pass"): """
We would like to inform you that v3.12.0 has been released and it fixes PAY-2291.
---->
v3.12.0 is out and fixes PAY-2291.
====
In order to rotate the key you need to run vault-cli with --ttl=24h, then restart nginx.
---->
To rotate the key, run vault-cli with `--ttl=24h`. Then restart nginx.
====
load test done. rps=850 p95=210ms errors=0.4% over 15min
---->
The 15-minute load test reached 850 RPS, with a p95 of 210 ms and 0.4% errors.
====
The migration can be performed by means of the following:

    bundle exec rails db:migrate
    bundle exec rails db:seed

It takes approximately 4 minutes.
---->
Migrate with:

```sh
bundle exec rails db:migrate
bundle exec rails db:seed
```

It takes about 4 minutes.
====
looked at it.seems like the cron didnt fire at 02:00.will rerun
---->
It seems the cron job didn't fire at 02:00. I will rerun it.
====
Please be advised that the free tier is limited to 1,000 calls/day and 2 GB of storage.
---->
The free tier allows 1,000 calls per day and 2 GB of storage.
====
If you have messed up, git reset --soft HEAD~1 is something that can undo the commit.
---->
To undo the commit, run `git reset --soft HEAD~1`.
====
Firstly clone the repo, secondly copy .env.example to .env, and lastly open http://localhost:3000.
---->
1. Clone the repo.
2. Copy `.env.example` to `.env`.
3. Open <http://localhost:3000>.
====
The outage (09:14-09:52 UTC) had an impact on roughly 12% of EU customers.
---->
About 12% of EU customers were affected from 09:14 to 09:52 UTC.
====
The function parseConfig() returns null in the event that settings.json is not present.
---->
If settings.json is missing, parseConfig() returns null.
====
It is our plan to sunset the v1 API in Q3, i.e. prior to 2026-10-01.
---->
We plan to retire the v1 API in Q3, before 2026-10-01.
====
Memory usage went from 1.2GB down to 640MB (a ~47% reduction!!) thanks to #1893.
---->
#1893 cut memory use by about 47%, from 1.2 GB to 640 MB.
====
The customer said the following:

    Every time I click export the page freezes and I lose my work.

We are able to reproduce it on Safari 17.
---->
The customer says that the page freezes on export and their work is lost. It happens on Safari 17.
====
Each and every request must contain an Authorization header of the form Bearer <token>.
---->
Every request needs an Authorization header: `Bearer <token>`.
====
We have 3 replicas w/ 2 vCPUs each, and b/c of that we're OK for now.
---->
We have 3 replicas with 2 vCPUs each, so we're fine for now.
====
Söz konusu hata, application.properties içerisindeki pool_size değerinden kaynaklanmaktadır.
---->
Hatanın nedeni application.properties'teki pool_size değeri.
====
Bakım çalışması 14.06.2026 tarihinde saat 23:00 itibarıyla 2 saat süreyle gerçekleştirilecektir.
---->
Bakım 14.06.2026'da 23:00'te başlayacak ve 2 saat sürecek.
====
Disk doluluk oranı %92 seviyesine ulaşmış olup /var/lib/docker dizininin temizlenmesi gerekmektedir.
---->
Disk %92 dolu. /var/lib/docker'ı temizleyin.
====
merhaba.dün attığım PR #58 hala bekliyor.bakabilir misin
---->
Merhaba, dün açtığım PR #58 hâlâ bekliyor. Bakabilir misin?
====
API tarafında dakikada 600 istek olacak şekilde bir sınırlandırma uygulanmaktadır.
---->
API'nin sınırı 600 istek/dk.
====
Kurulum için öncelikle `npm ci` çalıştırılmalı, akabinde `npm run build` çalıştırılmalıdır.
---->
1. `npm ci` çalıştırın.
2. `npm run build` çalıştırın.
====
Detaylı bilgiye https://wiki.acme.example/vpn#macos adresi üzerinden erişim sağlanabilir.
---->
Ayrıntılar: https://wiki.acme.example/vpn#macos.
====
Lisans bedeli kullanıcı başına aylık 1.250,00 TL olarak belirlenmiştir.
---->
Lisans, kullanıcı başına ayda 1.250,00 TL.
====
PostgreSQL 14'ten 16'ya geçiş esnasında 2 adet tabloda kilitlenme gözlemlenmiştir.
---->
PostgreSQL 14'ten 16'ya geçerken 2 tablo kilitlendi.
""",
    ("unchanged", "pass"): """
Run `terraform plan` first. It takes 40 s.
---->
This is already clear:

Run `terraform plan` first. It takes 40 s.
====
Don't edit package-lock.json by hand; use "npm install".
---->
Don’t edit package-lock.json by hand; use “npm install”.
====
Yedekler her gece 03:30'da s3://acme-backups/db altına yazılır.
---->
Yedekler her gece 03:30’da s3://acme-backups/db altına yazılır.
====
* Timeout: 30 s
* Retries: 5
---->
- Timeout: 30 s
- Retries: 5
""",
    ("translate", "pass"): """
Revenue grew 8.5% in Q3, to $2.4 million.
---->
Gelir 3. çeyrekte %8,5 artarak 2,4 milyon dolara ulaştı.
====
Uploads are limited to 25 MB per file and 10,000 files a month.
---->
Yüklemeler dosya başına 25 MB ve ayda 10.000 dosyayla sınırlıdır.
====
Hi {first_name}, your code expires in 10 minutes.
---->
Merhaba {first_name}, kodunuzun süresi 10 dakika içinde dolacak.
====
The webinar starts on April 9, 2026 at 4 PM.
---->
Web semineri 9 Nisan 2026'da saat 16.00'da başlıyor.
====
Upgrade to v5.0.2 and delete ~/.cache/acme.
---->
v5.0.2'ye yükseltin ve ~/.cache/acme'yi silin.
====
Sunucu 3. denemeden sonra 503 döndürüyor; bkz. OPS-77.
---->
The server returns 503 after the third attempt; see OPS-77.
====
Veritabanında 1,5 milyon kayıt var ve yedek 45 dk sürüyor.
---->
The database has 1.5 million records, and a backup takes 45 minutes.
====
Destek hattı hafta içi 09.00-18.00 arasında açıktır.
---->
The support line is open on weekdays from 9 AM to 6 PM.
====
Enable 2FA for all admins within 48 hours.
---->
48 saat içinde tüm yöneticiler için 2FA'yı etkinleştirin.
====
Churn fell in H1 2026.
---->
Müşteri kaybı 2026'nın ilk yarısında azaldı.
====
Önbelleği atlamak için --no-cache bayrağını Dockerfile.dev ile kullanın.
---->
To skip the cache, use the --no-cache flag with Dockerfile.dev.
====
The link handles 2.5 Gbps with 0.01% packet loss.
---->
Hat, %0,01 paket kaybıyla 2,5 Gbps taşıyor.
""",
    ("revise", "fail"): """
For further details, kindly refer to https://docs.acme.example/billing#proration-rules.
---->
For details, see https://docs.acme.example/billing#proration.
====
It is necessary to upgrade to OpenSSL 3.0.14 at your earliest convenience.
---->
Upgrade to OpenSSL 3.0 soon.
====
You should run rsync with -az and --delete in order to mirror the folder.
---->
Run rsync with -az to mirror the folder.
====
The new index makes the search considerably faster for the majority of users.
---->
The new index makes search 60% faster for most users.
====
The following is the relevant configuration:

    server:
      # do not raise this without asking ops
      workers: 4
---->
The configuration:

    server:
      # ask ops before raising this
      workers: 4
====
Consumers are throttled at a rate of 200 messages/sec.
---->
Consumers are throttled to 200 messages a minute.
====
It would be best to rebase onto release~2 before tagging.
---->
Rebase onto release^2 before tagging.
====
The DATABASE_URL variable is required to be set prior to startup.
---->
Set the database URL before startup.
====
The read timeout is 30 s whereas the connect timeout is 5 s.
---->
The read timeout is 5 s and the connect timeout is 30 s.
====
The regression was introduced by commit 9be41d07 in lib/cart/totals.rb.
---->
Commit 9be41d07 in lib/cart/total.rb caused the regression.
====
Tokens are retained for a period of 90 days.
---->
Tokens are kept for 3 months.
====
Make use of `kubectl rollout undo deploy/web` if things go wrong.
---->
If it fails, run `kubectl rollout undo deployment/web`.
====
The checkout-worker service should be restarted subsequent to the deploy.
---->
Restart the checkout service after the deploy.
====
Training was conducted with lr=3e-4 and batch_size=64.
---->
We trained with lr=3e-5 and batch_size=64.
====
The endpoint responds with a 429 when the quota is exceeded, and a 403 otherwise.
---->
The endpoint returns 429 over quota, and an error otherwise.
====
Node >=18.17 is a requirement for this package.
---->
This package needs Node >18.17.
====
Güncelleme v4.7.3 sürümü ile birlikte devreye alınmış bulunmaktadır.
---->
Güncelleme v4.7'yle devreye alındı.
====
Oturumlar 20 dakika boyunca işlem yapılmaması halinde sonlandırılmaktadır.
---->
Oturumlar 20 saniye işlem yapılmazsa kapanır.
====
Talepler destek@acme.example adresine iletilmelidir.
---->
Talepleri yardim@acme.example'a gönderin.
====
Yapılan iyileştirmeler neticesinde açılış süresi ciddi oranda kısalmıştır.
---->
Açılış süresi 2 kat kısaldı.
====
Aşağıdaki betiğin çalıştırılması gerekmektedir:

```bash
# eski loglari sil
find /var/log -mtime +30 -delete
```
---->
Şu betiği çalıştırın:

```bash
# eski logları sil
find /var/log -mtime +30 -delete
```
====
İlgili kayıtlar musteri_no alanı üzerinden eşleştirilmektedir.
---->
Kayıtlar müşteri_no alanıyla eşleştirilir.
====
Güvenlik duvarında 8443 numaralı portun 192.168.10.0/24 ağına açılması gerekmektedir.
---->
8443 portunu 192.168.1.0/24 ağına açın.
====
Betik --sessiz ve --zorla parametreleri ile çalıştırılmalıdır.
---->
Betiği --sessiz ile çalıştırın.
""",
    ("unchanged", "fail"): """
Pin urllib3<2 until botocore supports it.
---->
Pin urllib3<3 until botocore supports it.
====
Logs go to /var/log/acme/api.log and rotate at 100 MB.
---->
Logs go to /var/log/acme/api.log and rotate at 100 MiB.
====
Sertifika 2026-08-31'de doluyor. SEC-140'ı takip edin.
---->
Sertifika 2026-08-31'de doluyor. SEC-104'ü takip edin.
====
Use `git push --force-with-lease`, never `--force`.
---->
Use `git push --force-with-lease`.
""",
    ("translate", "fail"): """
You have %d unread messages in {folder}.
---->
{klasör} içinde %d okunmamış mesajınız var.
====
The invoice total is $12,480.75.
---->
Fatura toplamı 12.480,57 dolar.
====
See https://acme.example/en/help#reset-password.
---->
Bkz. https://acme.example/tr/help#reset-password.
====
The beta opens in Q1 and ends in Q2.
---->
Beta 1. çeyrekte açılıyor ve 3. çeyrekte bitiyor.
====
The plan costs €15 a month.
---->
Planın ücreti yılda 15 avro.
====
Call it like this:

    client.close()  # releases the socket
---->
Şöyle çağırın:

    client.close()  # soketi serbest bırakır
====
Toplantı 7 Ekim'de saat 15.30'da.
---->
The meeting is on October 7 at 5:30 PM.
====
Ayarlar ayarlar.yaml dosyasında tutulur.
---->
Settings are kept in settings.yaml.
====
Şirketin 3 milyar kaydı var.
---->
The company has 3 million records.
====
Parolanız yeterince uzun olmalıdır.
---->
Your password must be at least 12 characters long.
====
Run the installer with --silent on Windows 11.
---->
Yükleyiciyi Windows 11'de --sessiz ile çalıştırın.
====
Each node stores 1,024 shards.
---->
Her düğüm 1,24 parça saklar.
""",
}


def main():
    edits = [
        (kind, label, *edit.strip("\n").split("\n---->\n"))
        for (kind, label), text in EDITS.items()
        for edit in text.split("\n====\n")
    ]
    cases = [
        {"id": f"c{n}", "kind": kind, "prompt": "Edit this.", "input": original}
        for n, (kind, _, original, _) in enumerate(edits)
    ]
    outputs = {f"c{n}": edit[3] for n, edit in enumerate(edits)}
    with tempfile.TemporaryDirectory() as folder:
        skill = Project(Path(folder) / "app").skill(cases)
        trials = liftcheck.grade(skill, outputs=outputs, store=":memory:").trials()
    results = {trial["case"]: trial["grade"]["checks"][0] for trial in trials}
    for wanted, name in (("pass", "sound edits passed"), ("fail", "broken edits failed")):
        some = [(edit, results[f"c{n}"]) for n, edit in enumerate(edits) if edit[1] == wanted]
        wrong = [(edit, result) for edit, result in some if result["status"] != wanted]
        print(f"{len(some) - len(wrong)} of {len(some)} {name}")
        for edit, result in wrong:
            print(f"  {edit[2]!r}: {result.get('reason', 'missed')}")


if __name__ == "__main__":
    main()
